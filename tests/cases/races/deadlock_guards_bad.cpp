// Two guards lock two objects in the order of the arguments.
#include <mutex>
#include <thread>
#include <utility>

struct Shelf {
    std::mutex lock;
    int books = 0;
};

static void exchange(Shelf &one, Shelf &other) {
    std::lock_guard first(one.lock);
    std::lock_guard second(other.lock); // expect: deadlock
    std::swap(one.books, other.books);
}

int main() {
    Shelf upper, lower;
    std::thread helper([&] { exchange(upper, lower); });
    exchange(lower, upper);
    helper.join();
}
