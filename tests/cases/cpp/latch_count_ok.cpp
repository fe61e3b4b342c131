// A latch counts both of the threads that read a price list before the list is deleted.
#include <cstdio>
#include <latch>
#include <thread>

struct PriceList {
    int retail;
    int wholesale;
};

int main() {
    auto *prices = new PriceList{120, 85};
    std::latch quoted(2);
    int retail_quote = 0;
    int wholesale_quote = 0;

    std::thread retail([&, prices] {
        retail_quote = 3 * prices->retail;
        quoted.count_down();
    });
    std::thread wholesale([&, prices] {
        wholesale_quote = 40 * prices->wholesale;
        quoted.count_down();
    });

    quoted.wait();
    delete prices;

    retail.join();
    wholesale.join();
    std::printf("retail %d, wholesale %d\n", retail_quote, wholesale_quote);
    return 0;
}
