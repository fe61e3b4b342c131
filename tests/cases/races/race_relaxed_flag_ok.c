// A flag that is stored with release and loaded with acquire publishes what was written before it.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static int port;
static atomic_int is_configured;

static void *configure(void *unused) {
    port = 8080;
    atomic_store_explicit(&is_configured, 1, memory_order_release);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, configure, NULL);
    while (!atomic_load_explicit(&is_configured, memory_order_acquire)) {}
    printf("%d\n", port);
    return pthread_join(thread, NULL);
}
