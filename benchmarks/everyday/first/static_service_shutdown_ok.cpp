// A function-local static service joins its thread at exit, before the table it uses goes.
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <set>
#include <string>
#include <thread>

static const std::set<std::string> &peers() {
    static const std::set<std::string> table{"north", "south", "west"};
    return table;
}

class Heartbeat {
    const std::set<std::string> &targets = peers();
    std::mutex mutex;
    std::condition_variable wake;
    bool stopping = false;
    std::thread thread{[this] { run(); }};

    void run() {
        std::unique_lock<std::mutex> lock(mutex);
        do {
            std::printf("ping %s\n", targets.lower_bound("p")->c_str());
        } while (!wake.wait_for(lock, std::chrono::milliseconds(50), [this] { return stopping; }));
    }

public:
    static Heartbeat &instance() {
        static Heartbeat service;
        return service;
    }
    ~Heartbeat() {
        {
            std::lock_guard<std::mutex> guard(mutex);
            stopping = true;
        }
        wake.notify_one();
        thread.join();
    }
};

int main() {
    Heartbeat::instance();
    std::printf("%zu peers\n", peers().size());
}
