// One of two threads adds to a vector without its lock.
#include <iostream>
#include <mutex>
#include <thread>
#include <vector>

struct Log {
    std::mutex lock;
    std::vector<int> codes;
};

int main() {
    Log log;
    std::thread worker([&] {
        std::cout << "worker\n";
        std::lock_guard held(log.lock);
        log.codes.push_back(1); // expect: data-race
    });
    std::cout << "main\n";
    {
        log.codes.push_back(2); // expect: data-race
    }
    worker.join();
}
