// A reader uses the first elements of a vector while main appends within its capacity.
#include <cassert>
#include <numeric>
#include <thread>
#include <vector>

int main() {
    std::vector<int> samples;
    samples.reserve(8);
    for (int i = 1; i <= 4; i++) samples.push_back(i);

    const int *first = samples.data();
    const std::size_t count = samples.size();
    int early_sum = 0;
    std::thread reader([first, count, &early_sum] {
        early_sum = std::accumulate(first, first + count, 0);
    });
    for (int i = 5; i <= 8; i++) samples.push_back(i);
    reader.join();

    assert(samples.data() == first);
    assert(early_sum == 10);
    samples.shrink_to_fit();
    assert(samples.back() == 8);
}
