// Carries a number-parsing exception from a worker back to the main thread.
#include <cassert>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

int main() {
    const std::vector<std::string> fields{"12", " 30", "n/a", "4"};
    std::exception_ptr failure;
    int sum = 0;

    std::thread worker([&] {
        try {
            for (const auto &field : fields) sum += std::stoi(field);
        } catch (...) {
            failure = std::current_exception();
        }
    });
    worker.join();

    bool invalid = false;
    try {
        if (failure) std::rethrow_exception(failure);
    } catch (const std::invalid_argument &) {
        invalid = true;
    }
    assert(invalid && sum == 42);
}
