// Counts ballots into a plain vector through atomic_ref.
#include <algorithm>
#include <atomic>
#include <cassert>
#include <string_view>
#include <thread>
#include <vector>

static void count(std::string_view ballots, std::vector<int> &votes) {
    for (char ballot : ballots) {
        if (ballot < 'a' || ballot > 'c') continue;
        std::atomic_ref<int> slot(votes[ballot - 'a']);
        slot.fetch_add(1, std::memory_order_relaxed);
    }
}

int main() {
    std::vector<int> votes(3);
    {
        std::vector<std::jthread> tellers;
        for (std::string_view box : {"ab?b", "cb"})
            tellers.emplace_back(count, box, std::ref(votes));
    }
    auto winner = std::max_element(votes.begin(), votes.end());
    assert(winner - votes.begin() == 1);
    assert(*winner == 3);
}
