// Registers a name for each running thread for the length of a scope.
#include <cassert>
#include <map>
#include <mutex>
#include <string>
#include <thread>

static std::mutex registry_mutex;
static std::map<std::thread::id, std::string> registry;

struct Named {
    explicit Named(std::string name) {
        std::lock_guard lock(registry_mutex);
        bool fresh = registry.emplace(std::this_thread::get_id(), std::move(name)).second;
        assert(fresh);
    }
    ~Named() {
        std::lock_guard lock(registry_mutex);
        registry.erase(std::this_thread::get_id());
    }
};

static void run(int number) {
    std::string name = "worker-" + std::to_string(number);
    Named scope(name);
    std::lock_guard lock(registry_mutex);
    assert(registry.at(std::this_thread::get_id()) == name);
}

int main() {
    std::thread other(run, 1);
    run(0);
    other.join();
    assert(registry.empty());
}
