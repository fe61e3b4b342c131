// Counts allocation requests by power-of-two size class.
#include <array>
#include <atomic>
#include <bit>
#include <cassert>
#include <initializer_list>
#include <thread>

static std::array<std::atomic<int>, 33> classes;

static void record(std::initializer_list<unsigned> sizes) {
    for (unsigned size : sizes) {
        unsigned rounded = std::bit_ceil(size);
        assert(std::has_single_bit(rounded) && rounded >= size);
        assert(std::bit_width(rounded) == std::countr_zero(rounded) + 1u);
        classes[std::countr_zero(rounded)].fetch_add(1, std::memory_order_relaxed);
    }
}

int main() {
    std::thread worker([] { record({1, 7, 100}); });
    record({8, 128, 129});
    worker.join();
    assert(classes[0] == 1);
    assert(classes[3] == 2);
    assert(classes[7] == 2);
    assert(classes[8] == 1);
}
