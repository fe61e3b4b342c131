// A stop callback wakes a worker that waits on an ordinary condition variable.
#include <cassert>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

int main() {
    std::mutex mutex;
    std::condition_variable wake;
    bool cancelled = false;
    bool cleaned = false;

    std::jthread worker([&](std::stop_token token) {
        std::stop_callback on_stop(token, [&] {
            std::lock_guard lock(mutex);
            cancelled = true;
            wake.notify_all();
        });
        std::unique_lock lock(mutex);
        wake.wait(lock, [&] { return cancelled; });
        cleaned = true;
    });

    worker.request_stop();
    worker.join();
    assert(cancelled && cleaned);
}
