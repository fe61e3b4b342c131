// Formats receipt lines on separate threads with stream manipulators.
#include <cassert>
#include <iomanip>
#include <sstream>
#include <string>
#include <thread>

struct Line {
    std::string item;
    int cents;
    std::string text;
};

static void render(Line &line) {
    std::ostringstream out;
    out << std::left << std::setw(6) << line.item << std::right << line.cents / 100 << '.'
        << std::setfill('0') << std::setw(2) << line.cents % 100;
    line.text = out.str();
}

int main() {
    Line tea{"tea", 305, {}}, cake{"cake", 1250, {}};
    {
        std::jthread a(render, std::ref(tea));
        std::jthread b(render, std::ref(cake));
    }
    assert(tea.text == "tea   3.05");
    assert(cake.text.ends_with("12.50"));
}
