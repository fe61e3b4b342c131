// A jthread member is declared after the window it updates, so it is stopped and joined first.
#include <chrono>
#include <cstdio>
#include <memory>
#include <stop_token>
#include <thread>

struct Window {
    long samples = 0;
};

class LoadMonitor {
public:
    LoadMonitor() : window_(std::make_unique<Window>()) {
        sampler_ = std::jthread(sample, window_.get());
    }

private:
    static void sample(std::stop_token stop, Window *window) {
        while (!stop.stop_requested()) {
            window->samples += 1;
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    }

    std::unique_ptr<Window> window_;
    std::jthread sampler_;
};

int main() {
    {
        LoadMonitor monitor;
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    std::puts("monitoring finished");
    return 0;
}
