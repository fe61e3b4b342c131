// A thread keeps the shared_ptr from weak_ptr::lock while the owner closes the progress bar.
#include <cstdio>
#include <memory>
#include <thread>

struct ProgressBar {
    int percent = 0;
};

static void download(std::weak_ptr<ProgressBar> observer) {
    for (int chunk = 1; chunk <= 4; ++chunk) {
        std::shared_ptr<ProgressBar> bar = observer.lock();
        if (bar == nullptr) return;
        std::printf("chunk %d received\n", chunk);
        bar->percent = chunk * 25;
    }
}

int main() {
    std::shared_ptr<ProgressBar> bar(new ProgressBar);
    std::thread downloader(download, std::weak_ptr<ProgressBar>(bar));

    std::puts("closing the dialog");
    bar.reset();

    downloader.join();
    return 0;
}
