// libuv's loop, for a program that does not have its sources. It knows work requests and async handles. No callback of
// another handle is called, and starting one draws a warning. The offsets are those of release 1, and the locks are in `tables/libuv.toml`.

int pthread_mutexattr_settype(void *, int);
int pthread_mutex_init(void *, const void *);
void *pthread_getspecific(unsigned);
int pthread_setspecific(unsigned, const void *);

int uv_thread_join(size_t *thread) { return pthread_join(*thread, NULL); }
void *uv_key_get(unsigned *key) { return pthread_getspecific(*key); }
void uv_key_set(unsigned *key, void *value) { pthread_setspecific(*key, value); }

int uv_mutex_init_recursive(void *mutex) {
    int attributes = 0;
    pthread_mutexattr_settype(&attributes, 1);
    return pthread_mutex_init(mutex, &attributes);
}

// What follows the user's pointer in a `uv_loop_t`.
struct loop {
    void *data;
    // The requests and the handles that keep it running.
    int active, is_stopping;
    struct queue *calls;
};

// What the loop's thread is to call.
struct call { void (*function)(void *, int); void *subject; bool ends_it; };

#define HANDLE_LOOP(handle) AT(struct loop *, handle, 8)
#define HANDLE_TYPE(handle) AT(int, handle, 16)
#define IS_CLOSING(handle) AT(bool, handle, 88)
#define IS_UNREFERENCED(handle) AT(bool, handle, 89)
#define ASYNC_CALLBACK(handle) POINTER(handle, 96)
#define ASYNC_IS_PENDING(handle) AT(int, handle, 120)
#define UV_ASYNC 1
#define WORK_LOOP(request) AT(struct loop *, request, 64)
#define UV_EBUSY -16

static struct loop *default_loop __asm__("canary.default_loop");

int uv_loop_init(struct loop *loop) {
    loop->active = loop->is_stopping = 0;
    loop->calls = glib_queue();
    return 0;
}

struct loop *uv_default_loop(void) {
    if (!default_loop) uv_loop_init(default_loop = calloc(1, 1024));
    return default_loop;
}

int uv_loop_close(struct loop *loop) { return loop->active ? UV_EBUSY : 0; }
int uv_loop_alive(struct loop *loop) { return loop->active > 0; }
void uv_stop(struct loop *loop) { loop->is_stopping = true; }

static void call_later(struct loop *loop, void *function, void *subject, bool ends_it) {
    struct call *call = malloc(sizeof *call);
    *call = (struct call){function, subject, ends_it};
    g_async_queue_push(loop->calls, call);
}

STAND_IN("canary.call_back", void call_back(struct call *call)) { call->function(call->subject, 0); }

// The mode is 0 to run until nothing is left, 1 to wait once, and 2 not to wait. Those two make all calls that are due.
int uv_run(struct loop *loop, int mode) {
    leave_to_runs();
    while (loop->active > 0 && !loop->is_stopping) {
        struct call *call = mode == 2 ? g_async_queue_try_pop(loop->calls) : g_async_queue_pop(loop->calls);
        for (; call; call = g_async_queue_try_pop(loop->calls)) {
            loop->active -= call->ends_it;
            if (call->function) call_back(call);
            if (mode == 0) break;
        }
        if (mode != 0) break;
    }
    loop->is_stopping = false;
    return loop->active > 0;
}

STAND_IN("canary.work", void *do_work(void *request)) {
    ((void (*)(void *))POINTER(request, 72))(request);
    call_later(WORK_LOOP(request), POINTER(request, 80), request, true);
    return NULL;
}

int uv_queue_work(struct loop *loop, void *request, void *work, void *after) {
    size_t thread;
    WORK_LOOP(request) = loop, POINTER(request, 72) = work, POINTER(request, 80) = after;
    loop->active++;
    spawn(&thread, do_work, request);
    return 0;
}

// The work may always have begun.
int uv_cancel(void *request) { return UV_EBUSY; }

int uv_async_init(struct loop *loop, void *handle, void *callback) {
    HANDLE_LOOP(handle) = loop, HANDLE_TYPE(handle) = UV_ASYNC, ASYNC_CALLBACK(handle) = callback;
    IS_CLOSING(handle) = IS_UNREFERENCED(handle) = ASYNC_IS_PENDING(handle) = 0;
    loop->active++;
    return 0;
}

STAND_IN("canary.async", void deliver(void *handle, int none)) {
    __atomic_exchange_n(&ASYNC_IS_PENDING(handle), 0, __ATOMIC_ACQ_REL);
    if (!IS_CLOSING(handle) && ASYNC_CALLBACK(handle)) ((void (*)(void *))ASYNC_CALLBACK(handle))(handle);
}

// Sends that come before the callback are one. Closing the handle waits for a send that is under way.
int uv_async_send(void *handle) {
    begin_section();
    if (!__atomic_exchange_n(&ASYNC_IS_PENDING(handle), 1, __ATOMIC_ACQ_REL)) call_later(HANDLE_LOOP(handle), deliver, handle, false);
    end_section();
    return 0;
}

void uv_unref(void *handle) {
    if (HANDLE_TYPE(handle) != UV_ASYNC || IS_UNREFERENCED(handle) || IS_CLOSING(handle)) return;
    IS_UNREFERENCED(handle) = true;
    HANDLE_LOOP(handle)->active--;
}

void uv_ref(void *handle) {
    if (HANDLE_TYPE(handle) != UV_ASYNC || !IS_UNREFERENCED(handle) || IS_CLOSING(handle)) return;
    IS_UNREFERENCED(handle) = false;
    HANDLE_LOOP(handle)->active++;
}

int uv_is_closing(void *handle) { return IS_CLOSING(handle); }

void uv_close(void *handle, void *callback) {
    if (HANDLE_TYPE(handle) != UV_ASYNC) return;
    IS_CLOSING(handle) = true;
    HANDLE_LOOP(handle)->active += IS_UNREFERENCED(handle);
    call_later(HANDLE_LOOP(handle), callback, handle, true);
}
