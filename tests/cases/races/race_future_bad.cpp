// A task's output is read before its future is waited for.
#include <future>

int main() {
    long total = 0;
    auto task = std::async(std::launch::async, [&] {
        total = 12; // expect: data-race
    });
    return total == 13; // expect: data-race
}
