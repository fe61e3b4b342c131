// Of the two fences that a relaxed flag needs, the reader's is missing.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static long checksum;
static atomic_bool is_done;

static void *sum(void *unused) {
    checksum = 77; // expect: data-race
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&is_done, 1, memory_order_relaxed);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, sum, NULL);
    if (atomic_load_explicit(&is_done, memory_order_relaxed)) {
        printf("%ld\n", checksum); // expect: data-race
    }
    return pthread_join(thread, NULL);
}
