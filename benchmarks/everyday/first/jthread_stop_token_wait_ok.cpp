// A jthread prints queued messages until its destructor asks it to stop.
// flags: -std=c++20
#include <cassert>
#include <condition_variable>
#include <deque>
#include <iostream>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

int main() {
    std::mutex mutex;
    std::condition_variable_any arrived;
    std::deque<std::string> inbox;
    std::size_t printed = 0;
    {
        std::jthread printer([&](std::stop_token stop) {
            std::unique_lock lock(mutex);
            while (arrived.wait(lock, stop, [&] { return !inbox.empty(); })) {
                std::cout << inbox.front() << '\n';
                inbox.pop_front();
                ++printed;
            }
        });
        for (const char *message : {"starting", "ready"}) {
            std::lock_guard guard(mutex);
            inbox.emplace_back(message);
            arrived.notify_one();
        }
    }
    assert(printed + inbox.size() == 2);
}
