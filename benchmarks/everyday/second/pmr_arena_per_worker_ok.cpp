// Each worker builds a vector inside its own stack-backed memory arena.
#include <array>
#include <cassert>
#include <cstddef>
#include <memory_resource>
#include <numeric>
#include <thread>
#include <vector>

static int sum_of_squares(int count) {
    std::array<std::byte, 256> storage;
    std::pmr::monotonic_buffer_resource arena(storage.data(), storage.size());
    std::pmr::vector<int> values(&arena);
    for (int i = 1; i <= count; i++) values.push_back(i);
    return std::inner_product(values.begin(), values.end(), values.begin(), 0);
}

int main() {
    int small = 0, large = 0;
    std::thread a([&] { small = sum_of_squares(3); });
    std::thread b([&] { large = sum_of_squares(5); });
    a.join();
    b.join();
    assert(small == 14);
    assert(large == 55);
}
