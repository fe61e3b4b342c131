// An event dispatcher that is given its handler, then started, and delivers posted events on its own thread.
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

class Dispatcher {
public:
    Dispatcher();
    ~Dispatcher();
    void setHandler(std::function<void(int)> handler); // before start() only
    bool start();         // owning thread only
    void stop();          // owning thread only
    bool post(int event); // any thread

private:
    void loop();

    std::function<void(int)> handler_;
    std::mutex mu_;
    std::condition_variable cv_;
    std::deque<int> events_;
    bool running_ = false;
    std::thread thread_;
};

Dispatcher::Dispatcher() = default;

Dispatcher::~Dispatcher() { stop(); }

void Dispatcher::setHandler(std::function<void(int)> handler) { handler_ = std::move(handler); }

bool Dispatcher::start() {
    std::lock_guard<std::mutex> lk(mu_);
    if (running_)
        return false;
    thread_ = std::thread(&Dispatcher::loop, this);
    running_ = true;
    return true;
}

void Dispatcher::stop() {
    std::unique_lock<std::mutex> lk(mu_);
    if (!running_)
        return;
    running_ = false;
    std::thread worker = std::move(thread_);
    cv_.notify_all();
    worker.join(); // expect: deadlock
}

bool Dispatcher::post(int event) {
    std::lock_guard<std::mutex> lk(mu_); // expect: deadlock
    if (!running_)
        return false;
    events_.push_back(event);
    cv_.notify_one();
    return true;
}

void Dispatcher::loop() {
    for (;;) {
        std::unique_lock<std::mutex> lk(mu_); // expect: deadlock
        cv_.wait(lk, [this] { return !running_ || !events_.empty(); }); // expect: deadlock
        if (events_.empty())
            return;
        const int event = events_.front();
        events_.pop_front();
        lk.unlock();
        if (handler_)
            handler_(event);
    }
}
