// A reader finishes with a std::map iterator before unlocking, while another thread erases that entry.
#include <cstdio>
#include <map>
#include <mutex>
#include <thread>

struct Booking {
    int seats;
    int fare;
};

static std::mutex bookings_mutex;
static std::map<int, Booking> bookings;

static void print_invoice(int id) {
    std::unique_lock lock(bookings_mutex);
    const auto entry = bookings.find(id);
    if (entry == bookings.end()) return;
    const int seats = entry->second.seats;
    const int total = seats * entry->second.fare;
    lock.unlock();
    std::printf("booking %d costs %d\n", id, total);
}

static void cancel(int id) {
    std::lock_guard lock(bookings_mutex);
    bookings.erase(id);
}

int main() {
    bookings.emplace(7, Booking{2, 45});
    bookings.emplace(9, Booking{1, 60});

    std::thread billing(print_invoice, 7);
    std::thread desk(cancel, 7);
    billing.join();
    desk.join();
    return 0;
}
