// A semaphore with two permits lets two threads release the same scratch buffer.
#include <cstdio>
#include <semaphore>
#include <thread>

class Decoder {
public:
    Decoder() : scratch_(new char[4096]) {}

    void trim() {
        gate_.acquire();
        if (scratch_ != nullptr) {
            delete[] scratch_; // expect: double-free
            scratch_ = nullptr;
        }
        gate_.release();
    }

private:
    std::counting_semaphore<2> gate_{2};
    char *scratch_;
};

int main() {
    Decoder decoder;
    std::thread idle_timer([&decoder] { decoder.trim(); });
    std::thread memory_watch([&decoder] { decoder.trim(); });

    idle_timer.join();
    memory_watch.join();
    std::puts("decoder trimmed");
    return 0;
}
