// Two threads share a function-local static buffer that each call frees and replaces.
#include <cstddef>
#include <cstdio>
#include <memory>
#include <mutex>
#include <thread>

static std::mutex scratch_mutex;

static char *fresh_scratch(std::size_t size) {
    static std::unique_ptr<char[]> buffer;
    std::lock_guard lock(scratch_mutex);
    buffer = std::make_unique<char[]>(size);
    return buffer.get();
}

static void print_label(int order) {
    constexpr std::size_t kLabelSize = 32;
    char *label = fresh_scratch(kLabelSize);
    std::snprintf(label, kLabelSize, "order-%05d", order); // expect: use-after-free
    std::puts(label); // expect: use-after-free
}

int main() {
    std::thread first(print_label, 17);
    std::thread second(print_label, 18);

    first.join();
    second.join();
    return 0;
}
