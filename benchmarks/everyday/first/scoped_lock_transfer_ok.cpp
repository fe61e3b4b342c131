// Moves random amounts between two accounts in both directions with std::scoped_lock.
#include <array>
#include <cassert>
#include <mutex>
#include <random>
#include <thread>

struct Account {
    std::mutex mutex;
    int balance = 100;
};

static void transfer(Account &from, Account &to, unsigned seed) {
    static constexpr std::array<int, 4> notes{5, 10, 20, 50};
    std::minstd_rand engine(seed);
    std::uniform_int_distribution<std::size_t> pick(0, notes.size() - 1);
    for (int i = 0; i < 2; i++) {
        int amount = notes[pick(engine)];
        std::scoped_lock both(from.mutex, to.mutex);
        if (from.balance < amount) continue;
        from.balance -= amount;
        to.balance += amount;
    }
}

int main(int argc, char **) {
    Account checking, savings;
    std::thread other(transfer, std::ref(savings), std::ref(checking), 7u);
    transfer(checking, savings, static_cast<unsigned>(argc));
    other.join();
    assert(checking.balance + savings.balance == 200);
}
