// A printer raises an atomic flag before it reads the page pointer that the waiting thread then clears.
#include <atomic>
#include <cstdio>
#include <thread>

struct Page {
    int lines;
};

struct Spooler {
    const Page *current = nullptr;
    std::atomic<bool> taken{false};
};

static void print_page(Spooler *spooler) {
    spooler->taken.store(true);
    spooler->taken.notify_one();
    const int lines = spooler->current->lines; // expect: null-dereference
    std::printf("printed %d lines\n", lines);
}

int main() {
    const Page cover{42};
    Spooler spooler;
    spooler.current = &cover;
    std::thread printer(print_page, &spooler);

    spooler.taken.wait(false);
    spooler.current = nullptr;

    printer.join();
    return 0;
}
