// A destructor joins its thread while its guard is still alive.
#include <condition_variable>
#include <mutex>
#include <thread>

struct Ticker {
    std::mutex lock;
    std::condition_variable changed;
    bool stops = false;
    std::thread thread{[this] {
        std::unique_lock held(lock); // expect: deadlock
        changed.wait(held, [this] { return stops; }); // expect: deadlock
    }};
    ~Ticker() {
        std::unique_lock held(lock);
        stops = true;
        changed.notify_one();
        thread.join(); // expect: deadlock
    }
};

int main() { Ticker ticker; }
