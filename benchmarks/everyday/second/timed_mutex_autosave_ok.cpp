// An autosaver skips its turn if the document stays locked for too long.
#include <cassert>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>

struct Document {
    std::timed_mutex mutex;
    std::string text = "draft";
};

int main() {
    Document document;
    std::string saved;
    std::thread autosaver([&] {
        auto deadline = std::chrono::system_clock::now() + std::chrono::milliseconds(10);
        std::unique_lock lock(document.mutex, deadline);
        if (lock.owns_lock()) saved = document.text;
    });
    {
        std::lock_guard lock(document.mutex);
        document.text += ", revised at some length";
    }
    autosaver.join();
    assert(saved.empty() || saved == "draft" || saved == document.text);
}
