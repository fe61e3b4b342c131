// A lease that renews itself on a thread, made by a static function from options and shared by pointer.
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

namespace coord {

struct LeaseOptions {
    unsigned renewEveryMs = 50;
    unsigned long firstEpoch = 1;
};

class Lease {
public:
    static std::shared_ptr<Lease> acquire(const LeaseOptions &options);
    ~Lease();
    unsigned long epoch() const; // thread-safe
    void revoke();               // thread-safe, may be repeated

private:
    Lease();
    void keepAlive();

    mutable std::mutex mu_;
    std::condition_variable cv_;
    unsigned periodMs_ = 50; // fixed once the keeper runs
    unsigned long epoch_ = 0;
    bool revoked_ = false;
    std::thread keeper_;
};

static unsigned sanePeriod(unsigned ms) { return ms < 1 ? 1 : ms > 1000 ? 1000 : ms; }

Lease::Lease() = default;

std::shared_ptr<Lease> Lease::acquire(const LeaseOptions &options) {
    std::shared_ptr<Lease> lease(new Lease);
    lease->epoch_ = options.firstEpoch;
    lease->periodMs_ = sanePeriod(options.renewEveryMs);
    lease->keeper_ = std::thread(&Lease::keepAlive, lease.get());
    return lease;
}

Lease::~Lease() {
    revoke();
    if (keeper_.joinable())
        keeper_.join();
}

void Lease::keepAlive() {
    const unsigned ms = periodMs_;
    std::unique_lock<std::mutex> lk(mu_);
    while (!cv_.wait_for(lk, std::chrono::milliseconds(ms), [this] { return revoked_; }))
        ++epoch_;
}

unsigned long Lease::epoch() const {
    std::lock_guard<std::mutex> lk(mu_);
    return epoch_;
}

void Lease::revoke() {
    std::lock_guard<std::mutex> lk(mu_);
    revoked_ = true;
    cv_.notify_all();
}

} // namespace coord
