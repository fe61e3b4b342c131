// A coroutine takes its argument by value, so its frame owns it on the other thread.
#include <coroutine>
#include <cstdio>
#include <exception>
#include <thread>

struct Task {
    struct promise_type {
        Task get_return_object() { return {}; }
        std::suspend_never initial_suspend() noexcept { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() { std::terminate(); }
    };
};

struct ResumeOn {
    std::thread *thread;
    bool await_ready() const noexcept { return false; }
    void await_suspend(std::coroutine_handle<> handle) {
        std::thread *out = thread;
        *out = std::thread([handle] { handle.resume(); });
    }
    void await_resume() const noexcept {}
};

struct Request {
    int id;
};

static Task serve(std::thread &worker, Request request) {
    co_await ResumeOn{&worker};
    std::printf("request %d\n", request.id);
}

static void dispatch(std::thread &worker) {
    Request request{42};
    serve(worker, request);
}

int main() {
    std::thread worker;
    dispatch(worker);
    worker.join();
}
// flags: -std=c++20
