// A scoped_lock takes two objects' locks in any order.
#include <mutex>
#include <thread>
#include <utility>

struct Shelf {
    std::mutex lock;
    int books = 0;
};

static void exchange(Shelf &one, Shelf &other) {
    std::scoped_lock both(one.lock, other.lock);
    std::swap(one.books, other.books);
}

int main() {
    Shelf upper, lower;
    std::thread helper([&] { exchange(upper, lower); });
    exchange(lower, upper);
    helper.join();
}
