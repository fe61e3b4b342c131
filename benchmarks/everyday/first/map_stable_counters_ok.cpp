// Threads keep references to counters in a map while other counters are being added.
#include <atomic>
#include <cassert>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

class Metrics {
    std::shared_mutex mutex;
    std::map<std::string, std::atomic<int>> counters;

public:
    std::atomic<int> &counter(const std::string &name) {
        {
            std::shared_lock lock(mutex);
            if (auto it = counters.find(name); it != counters.end()) return it->second;
        }
        std::unique_lock lock(mutex);
        return counters.try_emplace(name, 0).first->second;
    }
};

int main() {
    Metrics metrics;
    auto serve = [&metrics](const char *route) {
        auto &requests = metrics.counter("requests");
        ++metrics.counter(route);
        requests.fetch_add(1, std::memory_order_relaxed);
    };
    std::thread a(serve, "/index"), b(serve, "/status");
    a.join();
    b.join();
    assert(metrics.counter("requests") == 2);
    assert(metrics.counter("/status") == 1);
}
