// Two threads rotate a row in steps, and the barrier's completion swaps the buffers.
// flags: -std=c++20
#include <barrier>
#include <cassert>
#include <thread>
#include <vector>

int main() {
    std::vector<int> current{1, 2, 3, 4}, next(4);
    int steps = 0;
    std::barrier sync(2, [&]() noexcept {
        current.swap(next);
        ++steps;
    });
    auto work = [&](std::size_t begin, std::size_t end) {
        while (steps < 2) {
            for (std::size_t i = begin; i < end; i++) next[i] = current[(i + 1) % current.size()];
            sync.arrive_and_wait();
        }
    };
    {
        std::jthread left(work, 0, 2), right(work, 2, 4);
    }
    assert((current == std::vector<int>{3, 4, 1, 2}));
}
