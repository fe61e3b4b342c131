// A client and a server pass one string back and forth with two semaphores.
#include <algorithm>
#include <cassert>
#include <semaphore>
#include <string>
#include <thread>

struct Mailbox {
    std::binary_semaphore request{0}, response{0};
    std::string text;
};

static void serve(Mailbox &box) {
    box.request.acquire();
    std::reverse(box.text.begin(), box.text.end());
    box.response.release();
}

int main() {
    Mailbox box;
    std::thread server(serve, std::ref(box));
    box.text = "stressed";
    box.request.release();
    box.response.acquire();
    assert(box.text == "desserts");
    server.join();
}
