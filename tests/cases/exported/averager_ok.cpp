// A pimpl class that folds submitted samples into a running mean on a worker thread.
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace stats {

class Averager {
public:
    Averager();
    ~Averager();
    void submit(double sample); // thread-safe
    double mean() const;        // thread-safe

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

namespace {
struct Totals {
    double sum = 0;
    long count = 0;
};

struct JoiningThread {
    std::thread t;
    ~JoiningThread() { if (t.joinable()) t.join(); }
};
} // namespace

struct Averager::Impl {
    std::mutex mu;
    std::condition_variable cv;
    std::vector<double> inbox;
    bool closing = false;
    std::unique_ptr<Totals> totals = std::make_unique<Totals>();
    JoiningThread worker;

    void run(Totals &acc) {
        std::unique_lock<std::mutex> lk(mu);
        do {
            cv.wait(lk, [this] { return closing || !inbox.empty(); });
            for (double v : inbox) {
                acc.sum += v;
                acc.count++;
            }
            inbox.clear();
        } while (!closing);
    }
};

Averager::Averager() : impl_(std::make_unique<Impl>()) {
    impl_->worker.t = std::thread([d = impl_.get(), acc = impl_->totals.get()] { d->run(*acc); });
}

Averager::~Averager() {
    std::lock_guard<std::mutex> lk(impl_->mu);
    impl_->closing = true;
    impl_->cv.notify_one();
}

void Averager::submit(double sample) {
    std::lock_guard<std::mutex> lk(impl_->mu);
    impl_->inbox.push_back(sample);
    impl_->cv.notify_one();
}

double Averager::mean() const {
    std::lock_guard<std::mutex> lk(impl_->mu);
    const Totals &t = *impl_->totals;
    return t.count ? t.sum / t.count : 0.0;
}

} // namespace stats
