// A worker fulfils its promise<void> before it has read the last of the options that main then deletes.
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
    started.set_value();
    const int backlog = options->backlog; // expect: use-after-free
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
