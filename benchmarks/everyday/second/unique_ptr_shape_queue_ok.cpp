// Moves polymorphic shapes to a consumer; a null pointer ends the stream.
#include <cassert>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <queue>
#include <thread>

struct Shape {
    virtual ~Shape() = default;
    virtual int area() const = 0;
};
struct Square : Shape {
    int side;
    explicit Square(int s) : side(s) {}
    int area() const override { return side * side; }
};

int main() {
    std::mutex mutex;
    std::condition_variable ready;
    std::queue<std::unique_ptr<Shape>> shapes;
    int total = 0;
    std::thread consumer([&] {
        for (;;) {
            std::unique_lock lock(mutex);
            ready.wait(lock, [&] { return !shapes.empty(); });
            auto shape = std::move(shapes.front());
            shapes.pop();
            lock.unlock();
            if (!shape) return;
            total += shape->area();
        }
    });
    for (int side : {2, 3, 0}) {
        {
            std::lock_guard lock(mutex);
            shapes.push(side ? std::make_unique<Square>(side) : nullptr);
        }
        ready.notify_one();
    }
    consumer.join();
    assert(total == 13);
}
