// Parses sizes such as "4k" using a lazily built function-local table.
#include <cassert>
#include <charconv>
#include <map>
#include <optional>
#include <string_view>
#include <thread>

static std::optional<long> parse_size(std::string_view text) {
    static const std::map<std::string_view, long> units{{"", 1}, {"k", 1024}, {"m", 1 << 20}};
    int number = 0;
    auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc()) return std::nullopt;
    auto unit = units.find(text.substr(rest - text.data()));
    if (unit == units.end()) return std::nullopt;
    return number * unit->second;
}

int main() {
    std::thread worker([] {
        assert(parse_size("4k") == 4096);
        assert(!parse_size("k"));
    });
    assert(parse_size("17") == 17);
    assert(!parse_size("3x"));
    worker.join();
}
