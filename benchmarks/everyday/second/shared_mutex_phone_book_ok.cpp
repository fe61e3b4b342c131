// Readers query a phone book under a shared lock while a writer adds to it.
#include <cassert>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unordered_map>

class PhoneBook {
    mutable std::shared_mutex mutex_;
    std::unordered_map<std::string, int> numbers_;

public:
    void add(std::string name, int number) {
        std::unique_lock lock(mutex_);
        numbers_.insert_or_assign(std::move(name), number);
    }
    std::optional<int> find(const std::string &name) const {
        std::shared_lock lock(mutex_);
        auto it = numbers_.find(name);
        if (it == numbers_.end()) return std::nullopt;
        return it->second;
    }
};

int main() {
    PhoneBook book;
    book.add("desk", 100);
    std::thread writer([&] { book.add("lab", 204); });
    assert(book.find("desk") == 100);
    assert(book.find("lab").value_or(204) == 204);
    writer.join();
    assert(book.find("lab").has_value());
}
