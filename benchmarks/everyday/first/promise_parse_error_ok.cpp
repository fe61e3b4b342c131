// Parses a level in a thread and passes the value or the exception through a promise.
#include <array>
#include <future>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>

static const std::array<const char *, 3> levels{"quiet", "normal", "verbose"};

static void parse(std::string text, std::promise<std::size_t> result) {
    try {
        std::size_t used = 0;
        int level = std::stoi(text, &used);
        if (text[used] != '\0') throw std::invalid_argument("trailing characters");
        if (level < 0 || level > 2) throw std::out_of_range("no such level");
        result.set_value(static_cast<std::size_t>(level));
    } catch (...) {
        result.set_exception(std::current_exception());
    }
}

int main(int argc, char **argv) {
    for (const char *text : {argc > 1 ? argv[1] : "2", "seven"}) {
        std::promise<std::size_t> promise;
        auto future = promise.get_future();
        std::thread parser(parse, std::string(text), std::move(promise));
        parser.join();
        try {
            std::cout << levels[future.get()] << '\n';
        } catch (const std::logic_error &error) {
            std::cout << "rejected: " << error.what() << '\n';
        }
    }
}
