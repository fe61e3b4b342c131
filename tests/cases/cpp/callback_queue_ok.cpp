// A queued callback holds a copy of a local of the function that posted it.
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

class EventLoop {
public:
    void post(std::function<void()> callback) {
        std::lock_guard lock(mutex_);
        queue_.push_back(std::move(callback));
        wake_.notify_one();
    }

    void run() {
        for (;;) {
            std::unique_lock lock(mutex_);
            wake_.wait(lock, [this] { return !queue_.empty(); });
            std::function<void()> callback = std::move(queue_.front());
            queue_.pop_front();
            lock.unlock();
            if (!callback) return;
            callback();
        }
    }

private:
    std::mutex mutex_;
    std::condition_variable wake_;
    std::deque<std::function<void()>> queue_;
};

static void announce_sale(EventLoop &loop, int quantity, int price) {
    int total = quantity * price;
    loop.post([total] {
        std::printf("sold for %d\n", total);
    });
}

int main() {
    EventLoop loop;
    std::thread worker(&EventLoop::run, &loop);
    announce_sale(loop, 3, 25);
    loop.post(nullptr);
    worker.join();
    return 0;
}
