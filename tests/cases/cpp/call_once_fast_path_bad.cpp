// A shortcut around call_once lets a second thread use a table that is still being loaded.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

struct RateTable {
    int percent[3];
};

class TaxService {
public:
    TaxService() : table_(nullptr) {}
    ~TaxService() { delete table_; }

    int tax(int band, int amount) {
        if (!requested_.exchange(true)) {
            std::call_once(once_, [this] { load(); });
        }
        return amount * table_->percent[band] / 100; // expect: null-dereference
    }

private:
    void load() { table_ = new RateTable{{0, 7, 19}}; }

    std::atomic<bool> requested_{false};
    std::once_flag once_;
    RateTable *table_;
};

int main() {
    TaxService service;
    std::thread food([&service] { std::printf("food %d\n", service.tax(1, 300)); });
    std::thread books([&service] { std::printf("books %d\n", service.tax(2, 900)); });

    food.join();
    books.join();
    return 0;
}
