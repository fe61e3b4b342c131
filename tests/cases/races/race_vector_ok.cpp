// Two threads add to a vector under its lock, and both print.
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
        log.codes.push_back(1);
    });
    std::cout << "main\n";
    {
        std::lock_guard held(log.lock);
        log.codes.push_back(2);
    }
    worker.join();
}
