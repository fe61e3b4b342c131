// The ring's length takes many steps to compute, and its constructor fills all of it.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <unistd.h>
#include <vector>

static int answer = 42;

int main(int argc, char **argv) {
    long online = std::max(1L, sysconf(_SC_NPROCESSORS_ONLN));
    long most = sysconf(_SC_THREAD_THREADS_MAX);
    if (most < 1 || most > 1000) most = 1000;
    int workers = argc > 1 ? atoi(argv[1]) : 0;
    if (workers <= 0) workers = std::min(online, most);
    int slots = workers > 1 ? workers * 2 : 1;
    std::vector<const int *> ring(slots, nullptr);
    std::mutex lock;
    std::thread worker([&] {
        std::lock_guard guard(lock);
        ring[0] = &answer;
    });
    lock.lock();
    const int *first = ring[0];
    lock.unlock();
    if (first) printf("%d\n", *first);
    worker.join();
}
