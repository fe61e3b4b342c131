// Several calculators wait on one shared future for a tax rate.
#include <cassert>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

static int gross(std::shared_future<int> rate, const std::vector<int> &prices) {
    int net = std::accumulate(prices.begin(), prices.end(), 0);
    return net + net * rate.get() / 100;
}

int main() {
    std::promise<int> announced;
    std::shared_future<int> rate = announced.get_future().share();
    const std::vector<int> food{100, 300}, books{500};
    int food_total = 0, book_total = 0;

    std::thread a([&, rate] { food_total = gross(rate, food); });
    std::thread b([&, rate] { book_total = gross(rate, books); });
    announced.set_value(20);
    a.join();
    b.join();

    assert(food_total == 480);
    assert(book_total == 600);
}
