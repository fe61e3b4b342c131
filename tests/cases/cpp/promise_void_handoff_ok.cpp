// A worker fulfils its promise<void> after it has read all of the options that main then deletes.
#include <cstdio>
#include <future>
#include <thread>
#include <utility>

struct ListenOptions {
    int port;
    int backlog;
};

static void serve(const ListenOptions *options, std::promise<void> started) {
    const int port = options->port;
    const int backlog = options->backlog;
    started.set_value();
    std::printf("serving port %d with backlog %d\n", port, backlog);
}

int main() {
    auto *options = new ListenOptions{8080, 16};
    std::promise<void> started;
    std::future<void> ready = started.get_future();

    std::thread server(serve, options, std::move(started));
    ready.wait();
    delete options;

    server.join();
    return 0;
}
