// A detached thread reads a local of a function that may have returned.
#include <boost/thread.hpp>
#include <cstdio>

struct Report {
    int pages;
};

static void print(const Report &report) {
    std::printf("%d pages\n", report.pages); // expect: use-after-scope
}

static void submit(int pages) {
    Report report{pages};
    boost::thread printer(print, boost::cref(report));
    printer.detach();
}

int main() {
    submit(3);
    boost::this_thread::sleep_for(boost::chrono::milliseconds(50));
}
