// A task's output is read after its future is waited for.
#include <future>

int main() {
    long total = 0;
    auto task = std::async(std::launch::async, [&] {
        total = 12;
    });
    task.wait();
    return total == 13;
}
