// A shared_ptr keeps the object alive, and a flag publishes it.
#include <atomic>
#include <memory>
#include <thread>

struct Result {
    int value = 0;
    std::atomic<bool> is_set{false};
};

int main() {
    auto result = std::make_shared<Result>();
    std::jthread worker([result] {
        result->value = 9;
        result->is_set.store(true, std::memory_order_release);
    });
    bool is_set = result->is_set.load(std::memory_order_acquire);
    return is_set ? result->value - 9 : 0;
}
