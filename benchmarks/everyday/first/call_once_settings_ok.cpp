// Loads a setting from the environment once, for whichever thread needs it first.
#include <algorithm>
#include <cassert>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

struct Settings { int indent; };
static std::once_flag loaded;
static std::unique_ptr<Settings> settings;

static void load(const char *text) {
    std::string_view view = text ? text : "4";
    int indent = 4;
    // from_chars leaves the default in place when the text is not a number.
    std::from_chars(view.data(), view.data() + view.size(), indent);
    settings = std::make_unique<Settings>(Settings{std::clamp(indent, 0, 8)});
}

static void print(const char *word) {
    static const char spaces[] = "        ";
    std::call_once(loaded, [] { load(std::getenv("INDENT")); });
    assert(settings->indent >= 0 && settings->indent <= 8);
    std::cout << spaces + (8 - settings->indent) << word << '\n';
}

int main() {
    std::thread a(print, "left"), b(print, "right");
    a.join();
    b.join();
}
