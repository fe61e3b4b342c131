// A thread keeps only the raw pointer from weak_ptr::lock while the owner closes the progress bar.
#include <cstdio>
#include <memory>
#include <thread>

struct ProgressBar {
    int percent = 0;
};

static void download(std::weak_ptr<ProgressBar> observer) {
    for (int chunk = 1; chunk <= 4; ++chunk) {
        ProgressBar *bar = observer.lock().get();
        if (bar == nullptr) return;
        std::printf("chunk %d received\n", chunk);
        bar->percent = chunk * 25; // expect: use-after-free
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
