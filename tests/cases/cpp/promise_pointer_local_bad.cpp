// A worker publishes its local through a promise<T*> and returns without waiting for the reader.
#include <cstdio>
#include <future>
#include <thread>
#include <utility>

struct Summary {
    int rows;
    long total;
};

static void summarize(std::promise<const Summary *> result, std::future<void> consumed) {
    Summary summary{0, 0};
    for (int amount = 10; amount <= 50; amount += 10) {
        summary.rows += 1;
        summary.total += amount;
    }
    result.set_value(&summary);
}

int main() {
    std::promise<const Summary *> result;
    std::future<const Summary *> pending = result.get_future();
    std::promise<void> consumed;
    std::thread worker(summarize, std::move(result), consumed.get_future());

    const Summary *summary = pending.get();
    const int rows = summary->rows; // expect: use-after-scope
    const long total = summary->total; // expect: use-after-scope
    consumed.set_value();

    worker.join();
    std::printf("%d rows add up to %ld\n", rows, total);
    return 0;
}
