// A guard adopts a mutex that another thread has locked.
#include <mutex>
#include <thread>

static std::mutex lock;

int main() {
    lock.lock();
    std::thread([] {
        std::lock_guard held(lock, std::adopt_lock);
    }).join(); // expect: sync-misuse
}
