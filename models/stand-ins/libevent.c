// libevent. A loop runs the callback of an event that was added to its base, again and again. The
// offsets are those of `struct event` in release 2.1, which programs embed in their own structs.

#define CALLBACK(event) POINTER(event, 24)
#define CONTEXT(event) POINTER(event, 32)
#define BASE(event) POINTER(event, 64)
#define ADDED(base) POINTER(base, 0)

static void *current_base __asm__("canary.event_base");

void *event_base_new(void) { return calloc(1, 8); }
void *event_base_new_with_config(void *config) { return calloc(1, 8); }
void *event_init(void) { return current_base = calloc(1, 8); }
void event_base_free(void *base) {}

int event_assign(void *event, void *base, int fd, short kinds, void *callback, void *context) {
    CALLBACK(event) = callback;
    CONTEXT(event) = context;
    BASE(event) = base;
    return 0;
}

void event_set(void *event, int fd, short kinds, void *callback, void *context) {
    event_assign(event, current_base, fd, kinds, callback, context);
}

void *event_new(void *base, int fd, short kinds, void *callback, void *context) {
    void *event = calloc(1, 128);
    event_assign(event, base, fd, kinds, callback, context);
    return event;
}

int event_base_set(void *base, void *event) {
    BASE(event) = base;
    return 0;
}

int event_add(void *event, void *timeout) {
    ADDED(BASE(event)) = event;
    return 0;
}

int event_del(void *event) {
    if (BASE(event) && ADDED(BASE(event)) == event) ADDED(BASE(event)) = NULL;
    return 0;
}

void event_free(void *event) {
    event_del(event);
    free(event);
}

int event_base_loop(void *base, int flags) {
    while (anything()) {
        void *event = ADDED(base);
        if (event) ((void (*)(int, short, void *))CALLBACK(event))(anything(), anything(), CONTEXT(event));
    }
    return 0;
}

int event_base_dispatch(void *base) { return event_base_loop(base, 0); }
int event_dispatch(void) { return event_base_loop(current_base, 0); }
