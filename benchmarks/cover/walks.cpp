// Fork-join in C++: each thread simulates random walks of an interest rate.
// Usage: walks THREADS WALKS SEED

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

static int64_t simulate(uint64_t state, int walks) {
    int64_t paid = 0;
    for (int walk = 0; walk < walks; walk++) {
        int64_t rate = 300;
        for (int month = 0; month < 12; month++) {
            state = state * 6364136223846793005u + 1442695040888963407u;
            rate += int64_t(state >> 60) - 8 + (300 - rate) / 16;
        }
        if (rate > 290) paid += rate - 290;
    }
    return paid;
}

int main(int argc, char **argv) {
    int threads = argc > 1 ? atoi(argv[1]) : 2, walks = argc > 2 ? atoi(argv[2]) : 3;
    int seed = argc > 3 ? atoi(argv[3]) : 1;
    if (threads < 1) return 2;

    std::vector<int64_t> paid(threads);
    std::vector<std::thread> workers;
    for (int id = 0; id < threads; id++)
        workers.emplace_back([&paid, id, walks, seed] { paid[id] = simulate(seed + id, walks); });
    for (std::thread &worker : workers) worker.join();

    int64_t total = 0;
    for (int64_t part : paid) total += part;
    printf("%lld\n", static_cast<long long>(total));
}
