// Each thread buffers its log lines, and a thread_local destructor hands them over.
#include <cassert>
#include <iomanip>
#include <iostream>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

static std::mutex mutex;
static std::vector<std::string> collected;

struct Buffer {
    std::ostringstream out;
    ~Buffer() {
        std::lock_guard<std::mutex> guard(mutex);
        collected.push_back(out.str());
    }
};

static std::ostream &trace() {
    thread_local Buffer buffer;
    return buffer.out;
}

static void work(int id) {
    trace() << std::setw(4) << std::setfill('0') << id;
    trace() << " done";
}

int main() {
    std::thread a(work, 7), b(work, 42);
    a.join();
    b.join();
    assert(collected.size() == 2);
    for (const auto &line : collected) {
        assert(line.size() == 9 && line[4] == ' ');
        std::cout << line << '\n';
    }
}
