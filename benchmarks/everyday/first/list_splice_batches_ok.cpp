// Producers splice private lists into a shared one and keep iterators to their items.
#include <cassert>
#include <list>
#include <mutex>
#include <string>
#include <thread>

struct Order {
    std::string item;
    int quantity;
};

static std::mutex mutex;
static std::list<Order> book;

static void place(const std::string &item) {
    std::list<Order> batch{{item, 1}, {item + " (draft)", 0}};
    auto real = batch.begin();
    auto draft = std::next(real);
    {
        std::lock_guard<std::mutex> guard(mutex);
        book.splice(book.end(), batch);
    }
    assert(batch.empty());
    real->quantity = 5;
    std::lock_guard<std::mutex> guard(mutex);
    book.erase(draft);
}

int main() {
    std::thread a(place, "tea"), b(place, "coffee");
    a.join();
    b.join();
    book.sort([](const Order &x, const Order &y) { return x.item < y.item; });
    assert(book.size() == 2);
    assert(book.front().item == "coffee" && book.back().quantity == 5);
}
