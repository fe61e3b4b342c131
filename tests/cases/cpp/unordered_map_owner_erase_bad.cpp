// A cart found in an unordered_map of unique_ptr is updated after the lock that keeps it from expiring is dropped.
#include <cstdio>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

struct Cart {
    int items = 0;
};

class CartStore {
public:
    void open(int customer) {
        std::lock_guard lock(mutex_);
        carts_[customer] = std::make_unique<Cart>();
    }

    void add_item(int customer) {
        Cart *cart = find(customer);
        if (cart == nullptr) return;
        cart->items += 1; // expect: use-after-free
    }

    void expire(int customer) {
        std::lock_guard lock(mutex_);
        carts_.erase(customer);
    }

private:
    Cart *find(int customer) {
        std::lock_guard lock(mutex_);
        const auto entry = carts_.find(customer);
        return entry == carts_.end() ? nullptr : entry->second.get();
    }

    std::mutex mutex_;
    std::unordered_map<int, std::unique_ptr<Cart>> carts_;
};

int main() {
    CartStore store;
    store.open(301);
    std::thread shopper(&CartStore::add_item, &store, 301);
    std::thread reaper(&CartStore::expire, &store, 301);
    shopper.join();
    reaper.join();
    std::puts("store closed");
    return 0;
}
