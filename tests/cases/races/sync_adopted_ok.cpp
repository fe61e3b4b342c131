// A guard adopts a mutex that its own thread has locked.
#include <mutex>
#include <thread>

static std::mutex lock;

int main() {
    std::thread([] {
        lock.lock();
        std::lock_guard held(lock, std::adopt_lock);
    }).join();
}
