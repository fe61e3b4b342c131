// A logger makes a virtual call outside its lock on a sink that another thread replaces and deletes.
#include <cstdio>
#include <mutex>
#include <thread>

struct Sink {
    virtual ~Sink() = default;
    virtual void write(const char *text) = 0;
};

struct PlainSink : Sink {
    void write(const char *text) override { std::puts(text); }
};

struct QuotedSink : Sink {
    void write(const char *text) override { std::printf("\"%s\"\n", text); }
};

class Logger {
public:
    ~Logger() { delete sink_; }

    void log(const char *text) {
        std::unique_lock lock(mutex_);
        Sink *sink = sink_;
        lock.unlock();
        sink->write(text); // expect: use-after-free
    }

    void redirect(Sink *replacement) {
        std::lock_guard lock(mutex_);
        delete sink_;
        sink_ = replacement;
    }

private:
    std::mutex mutex_;
    Sink *sink_ = new PlainSink;
};

int main() {
    Logger logger;
    std::thread importer([&logger] { logger.log("import complete"); });
    logger.redirect(new QuotedSink);
    importer.join();
    return 0;
}
