// A thread started by a global constructor is joined before main deletes the manifest it reads.
#include <cstdio>
#include <thread>

struct Manifest {
    int assets;
    int bytes_each;
};

static Manifest *manifest = new Manifest{14, 2048};

class Preloader {
public:
    Preloader() : thread_([this] { preload(); }) {}

    void finish() { thread_.join(); }
    int loaded() const { return loaded_; }

private:
    void preload() {
        const int assets = manifest->assets;
        loaded_ = assets * manifest->bytes_each;
    }

    int loaded_ = 0;
    std::thread thread_;
};

static Preloader preloader;

int main() {
    std::printf("%d assets listed\n", manifest->assets);
    preloader.finish();
    delete manifest;
    std::printf("%d bytes preloaded\n", preloader.loaded());
    return 0;
}
