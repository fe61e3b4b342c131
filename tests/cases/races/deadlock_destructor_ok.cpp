// A destructor ends its guard before it joins its thread.
#include <condition_variable>
#include <mutex>
#include <thread>

struct Ticker {
    std::mutex lock;
    std::condition_variable changed;
    bool stops = false;
    std::thread thread{[this] {
        std::unique_lock held(lock);
        changed.wait(held, [this] { return stops; });
    }};
    ~Ticker() {
        std::unique_lock held(lock);
        stops = true;
        changed.notify_one();
        held.unlock();
        thread.join();
    }
};

int main() { Ticker ticker; }
