// A small thread pool runs packaged tasks and drains its queue when it is destroyed.
#include <cassert>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

class Pool {
    std::mutex mutex;
    std::condition_variable ready;
    std::queue<std::packaged_task<int()>> tasks;
    bool closing = false;
    std::vector<std::thread> workers;

    void run() {
        for (;;) {
            std::unique_lock<std::mutex> lock(mutex);
            ready.wait(lock, [this] { return closing || !tasks.empty(); });
            if (tasks.empty()) return;
            auto task = std::move(tasks.front());
            tasks.pop();
            lock.unlock();
            task();
        }
    }

public:
    explicit Pool(int size) {
        while (size-- > 0) workers.emplace_back(&Pool::run, this);
    }
    ~Pool() {
        {
            std::lock_guard<std::mutex> guard(mutex);
            closing = true;
        }
        ready.notify_all();
        for (auto &worker : workers) worker.join();
    }
    template <class F> std::future<int> submit(F function) {
        std::lock_guard<std::mutex> guard(mutex);
        auto future = tasks.emplace(std::move(function)).get_future();
        ready.notify_one();
        return future;
    }
};

int main() {
    Pool pool(2);
    auto boxed = pool.submit([n = std::make_unique<int>(6)] { return *n * *n; });
    auto plain = pool.submit([] { return 6; });
    int sum = boxed.get() + plain.get();
    assert(sum == 42);
}
