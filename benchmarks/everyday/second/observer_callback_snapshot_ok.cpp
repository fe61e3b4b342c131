// Publishes events to a copy of the subscriber list, outside the lock.
#include <atomic>
#include <cassert>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

class Topic {
    std::mutex mutex_;
    std::vector<std::function<void(int)>> listeners_;

public:
    void subscribe(std::function<void(int)> listener) {
        std::lock_guard lock(mutex_);
        listeners_.push_back(std::move(listener));
    }
    void publish(int value) {
        std::unique_lock lock(mutex_);
        auto snapshot = listeners_;
        lock.unlock();
        for (auto &listener : snapshot) listener(value);
    }
};

int main() {
    std::atomic<int> early{0}, late{0};
    Topic topic;
    topic.subscribe([&](int v) { early += v; });
    std::thread publisher(&Topic::publish, &topic, 5);
    topic.subscribe([&](int v) { late += v; });
    topic.publish(1);
    publisher.join();
    assert(early == 6);
    assert(late == 1 || late == 6);
}
