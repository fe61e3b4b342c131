// A thread started by a global constructor reads a manifest that main deletes before joining it.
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
        const int assets = manifest->assets; // expect: use-after-free
        loaded_ = assets * manifest->bytes_each; // expect: use-after-free
    }

    int loaded_ = 0;
    std::thread thread_;
};

static Preloader preloader;

int main() {
    std::printf("%d assets listed\n", manifest->assets);
    delete manifest;
    preloader.finish();
    std::printf("%d bytes preloaded\n", preloader.loaded());
    return 0;
}
