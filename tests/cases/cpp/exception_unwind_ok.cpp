// The thread reading a batch is joined before an exception can unwind the batch's unique_ptr.
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <thread>

struct Batch {
    int amounts[4];
};

static void print_total(const Batch *batch) {
    int total = 0;
    for (int i = 0; i < 4; ++i) {
        total += batch->amounts[i];
    }
    std::printf("batch total %d\n", total);
}

static void check_account(int account) {
    if (account <= 0) throw std::invalid_argument("unknown account");
}

static void submit(std::thread &auditor, int account) {
    auto batch = std::make_unique<Batch>(Batch{{5, 10, 15, 20}});
    auditor = std::thread(print_total, batch.get());
    auditor.join();
    check_account(account);
}

int main(int argc, char **) {
    std::thread auditor;
    try {
        submit(auditor, argc - 1);
    } catch (const std::exception &error) {
        std::printf("rejected: %s\n", error.what());
    }
    if (auditor.joinable()) auditor.join();
    return 0;
}
