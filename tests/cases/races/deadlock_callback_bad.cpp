// A method calls another of its object, and both lock a mutex.
#include <mutex>
#include <thread>

class Gauge {
    std::mutex lock;
    int level = 0;

public:
    int read() {
        std::unique_lock held(lock); // expect: deadlock
        return level;
    }
    void raise() {
        std::unique_lock held(lock);
        level = read() + 1;
    }
};

int main() {
    Gauge gauge;
    std::thread([&] { gauge.raise(); }).join();
}
