// An abstract background render job, made by a factory, whose progress can be polled.
#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

namespace render {

struct Progress {
    int rows = 0;
    unsigned checksum = 0;
};

// The job runs from creation; both methods are thread-safe.
class Job {
public:
    virtual ~Job();
    virtual Progress progress() const = 0;
    virtual void cancel() = 0;
};

Job::~Job() = default;

static unsigned shadeRow(int y) { return (static_cast<unsigned>(y) + 1) * 2654435761u; }

class ThreadedJob final : public Job {
public:
    ThreadedJob();
    ~ThreadedJob() override;
    Progress progress() const override;
    void cancel() override;

private:
    static constexpr int kRows = 4;
    void run();

    mutable std::mutex mu_;
    Progress state_;
    std::atomic<bool> cancelled_{false};
    std::thread thread_;
};

ThreadedJob::ThreadedJob() : thread_([this] { run(); }) {}

ThreadedJob::~ThreadedJob() {
    cancel();
    thread_.join();
}

void ThreadedJob::run() {
    for (int y = 0; y < kRows && !cancelled_.load(); ++y) {
        const unsigned row = shadeRow(y);
        std::unique_lock<std::mutex> lk(mu_);
        state_ = Progress{y + 1, state_.checksum ^ row};
    }
}

Progress ThreadedJob::progress() const {
    std::lock_guard<std::mutex> lk(mu_);
    return state_;
}

void ThreadedJob::cancel() { cancelled_.store(true); }

std::unique_ptr<Job> makeJob() { return std::make_unique<ThreadedJob>(); }

} // namespace render
