// Shuffles one hand of cards per thread with a thread-local generator.
#include <algorithm>
#include <array>
#include <cassert>
#include <numeric>
#include <random>
#include <thread>

using Hand = std::array<int, 5>;

static void deal(Hand &hand, unsigned seed) {
    thread_local std::mt19937 engine(seed);
    std::iota(hand.begin(), hand.end(), 1);
    std::shuffle(hand.begin(), hand.end(), engine);
    std::uniform_int_distribution<int> cut(0, 4);
    std::rotate(hand.begin(), hand.begin() + cut(engine), hand.end());
}

int main() {
    Hand north, south;
    std::thread dealer(deal, std::ref(north), 7u);
    deal(south, 11u);
    dealer.join();
    assert(std::is_permutation(north.begin(), north.end(), south.begin()));
    std::sort(north.begin(), north.end());
    assert(north.front() == 1 && north.back() == 5);
}
