// Workers find the median of their own span and count down a latch that main waits on.
// flags: -std=c++20
#include <algorithm>
#include <array>
#include <cassert>
#include <latch>
#include <memory>
#include <span>
#include <thread>
#include <vector>

int main() {
    auto readings = std::make_unique<std::array<int, 6>>(std::array{9, 1, 5, 20, 40, 30});
    std::array<int, 2> medians{};
    std::latch done(2);
    std::vector<std::jthread> workers;
    for (std::size_t i = 0; i < 2; i++) {
        std::span<int> part = std::span(*readings).subspan(3 * i, 3);
        workers.emplace_back([part, i, &medians, &done] {
            std::ranges::nth_element(part, part.begin() + 1);
            medians[i] = part[1];
            done.count_down();
        });
    }
    done.wait();
    readings.reset();
    assert(medians[0] == 5 && medians[1] == 30);
}
