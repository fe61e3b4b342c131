// An actor receives variant messages by priority and answers a query through a promise.
#include <cassert>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <variant>

struct Append { std::string text; };
struct Finish { std::promise<std::string> reply; };
using Message = std::variant<Append, Finish>;

static std::mutex mutex;
static std::condition_variable posted;
static std::multimap<int, Message> mailbox;

static void post(int rank, Message message) {
    std::lock_guard<std::mutex> guard(mutex);
    mailbox.emplace(rank, std::move(message));
    posted.notify_one();
}

static void actor() {
    std::string document;
    for (;;) {
        std::unique_lock<std::mutex> lock(mutex);
        posted.wait(lock, [] { return !mailbox.empty(); });
        auto node = mailbox.extract(mailbox.begin());
        lock.unlock();
        if (auto *append = std::get_if<Append>(&node.mapped())) {
            document += append->text;
        } else {
            std::get<Finish>(node.mapped()).reply.set_value(document);
            return;
        }
    }
}

int main() {
    std::thread thread(actor);
    post(1, Append{"hello, "});
    post(1, Append{"world"});
    Finish finish;
    auto reply = finish.reply.get_future();
    post(9, std::move(finish));
    std::string document = reply.get();
    assert(document == "hello, world");
    thread.join();
}
