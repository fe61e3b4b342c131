// A thread formats the elapsed time with to_chars and publishes it through an atomic wait.
// flags: -std=c++20
#include <atomic>
#include <cassert>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <memory>
#include <thread>

struct Label { char text[24]; };

int main() {
    using Clock = std::chrono::steady_clock;
    const auto start = Clock::now();
    std::atomic<Label *> slot{nullptr};
    std::jthread formatter([&] {
        auto elapsed = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start);
        assert(elapsed.count() >= 0);
        auto label = std::make_unique<Label>();
        auto [end, error] = std::to_chars(label->text, label->text + 20, elapsed.count());
        assert(error == std::errc());
        *end = '\0';
        slot.store(label.release(), std::memory_order_release);
        slot.notify_one();
    });
    slot.wait(nullptr, std::memory_order_acquire);
    std::unique_ptr<Label> label(slot.load(std::memory_order_acquire));
    std::printf("%s us\n", label->text);
}
