// A reader takes a copy of a transcript that another thread reallocates by appending.
#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

class Transcript {
public:
    std::string text() const {
        std::lock_guard lock(mutex_);
        return text_;
    }

    void append(std::string_view more) {
        std::lock_guard lock(mutex_);
        text_.append(more);
    }

private:
    mutable std::mutex mutex_;
    std::string text_ = "call opened by the front desk at nine\n";
};

int main() {
    Transcript transcript;

    std::thread viewer([&transcript] {
        const auto text = transcript.text();
        const auto length = text.size();
        const auto line_end = text.find('\n');
        std::printf("first line is %zu of %zu bytes\n", line_end, length);
    });

    transcript.append(std::string(500, '.'));
    viewer.join();
    return 0;
}
