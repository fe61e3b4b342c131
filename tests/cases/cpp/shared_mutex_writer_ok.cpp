// A writer clears a route under an exclusive lock, so a reader's check still holds at its use.
#include <cstdio>
#include <mutex>
#include <shared_mutex>
#include <thread>

struct Route {
    int metric;
};

class Router {
public:
    explicit Router(const Route *route) : preferred_(route) {}

    int metric() const {
        std::shared_lock lock(mutex_);
        if (preferred_ == nullptr) return -1;
        std::puts("using the preferred route");
        return preferred_->metric;
    }

    void withdraw() {
        std::unique_lock lock(mutex_);
        preferred_ = nullptr;
    }

private:
    mutable std::shared_mutex mutex_;
    const Route *preferred_;
};

int main() {
    const Route uplink{20};
    Router router(&uplink);

    std::thread forwarder([&router] { std::printf("metric %d\n", router.metric()); });
    std::thread link_watch([&router] { router.withdraw(); });

    forwarder.join();
    link_watch.join();
    return 0;
}
