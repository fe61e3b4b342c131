// Two fences make a relaxed flag publish.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static long checksum;
static atomic_bool is_done;

static void *sum(void *unused) {
    checksum = 77;
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&is_done, 1, memory_order_relaxed);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, sum, NULL);
    if (atomic_load_explicit(&is_done, memory_order_relaxed)) {
        atomic_thread_fence(memory_order_acquire);
        printf("%ld\n", checksum);
    }
    return pthread_join(thread, NULL);
}
