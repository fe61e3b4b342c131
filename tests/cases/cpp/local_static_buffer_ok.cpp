// Each of two threads has its own function-local buffer that each call frees and replaces.
#include <cstddef>
#include <cstdio>
#include <memory>
#include <mutex>
#include <thread>

static std::mutex scratch_mutex;

static char *fresh_scratch(std::size_t size) {
    static thread_local std::unique_ptr<char[]> buffer;
    std::lock_guard lock(scratch_mutex);
    buffer = std::make_unique<char[]>(size);
    return buffer.get();
}

static void print_label(int order) {
    constexpr std::size_t kLabelSize = 32;
    char *label = fresh_scratch(kLabelSize);
    std::snprintf(label, kLabelSize, "order-%05d", order);
    std::puts(label);
}

int main() {
    std::thread first(print_label, 17);
    std::thread second(print_label, 18);

    first.join();
    second.join();
    return 0;
}
