// Computes invoice due dates asynchronously, moving them off weekends.
#include <cassert>
#include <chrono>
#include <future>

using namespace std::chrono;

static year_month_day due(year_month_day issued, int term) {
    sys_days date = sys_days(issued) + days(term);
    while (weekday(date) == Saturday || weekday(date) == Sunday) date += days(1);
    return year_month_day(date);
}

int main() {
    auto begun = steady_clock::now();
    auto leap = std::async(std::launch::async, due, 2024y / January / 30, 30);
    auto weekend = std::async(std::launch::async, due, 2024y / June / 1, 7);

    while (leap.wait_for(50ms) != std::future_status::ready) {
    }
    year_month_day first = leap.get();
    year_month_day second = weekend.get();

    assert(first == 2024y / February / 29);
    assert(second == 2024y / June / 10);
    assert(steady_clock::now() >= begun);
}
