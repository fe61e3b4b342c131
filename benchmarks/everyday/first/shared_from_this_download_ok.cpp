// A download keeps itself alive for its thread and closes its file with a custom deleter.
#include <cassert>
#include <cstdio>
#include <memory>
#include <string>
#include <thread>

static int closed;

class Download : public std::enable_shared_from_this<Download> {
    struct Close {
        void operator()(std::FILE *file) const {
            std::fclose(file);
            ++closed;
        }
    };
    std::unique_ptr<std::FILE, Close> file{std::tmpfile()};
    std::string body = std::string(40, 'x');

public:
    bool is_open() const { return file != nullptr; }
    std::thread start() {
        return std::thread([self = shared_from_this()] {
            if (self->file) std::fwrite(self->body.data(), 1, self->body.size(), self->file.get());
        });
    }
};

int main() {
    auto download = std::make_shared<Download>();
    std::weak_ptr<Download> watcher = download;
    const bool opened = download->is_open();
    std::thread thread = download->start();
    download.reset();
    thread.join();
    assert(watcher.expired());
    assert(closed == (opened ? 1 : 0));
}
