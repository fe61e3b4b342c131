// The thread is joined before the local that it reads goes away.
#include <boost/thread.hpp>
#include <cstdio>

struct Report {
    int pages;
};

static void print(const Report &report) {
    std::printf("%d pages\n", report.pages);
}

static void submit(int pages) {
    Report report{pages};
    boost::thread printer(print, boost::cref(report));
    printer.join();
}

int main() {
    submit(3);
    boost::this_thread::sleep_for(boost::chrono::milliseconds(50));
}
