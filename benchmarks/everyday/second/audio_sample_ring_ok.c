// Passes audio samples through a single-producer single-consumer ring.
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>

enum { SLOTS = 2, SAMPLES = 5 };
static int16_t ring[SLOTS];
static atomic_uint head, tail;

static void *produce(void *arg) {
    for (unsigned i = 0; i < SAMPLES; i++) {
        while (i - atomic_load_explicit(&tail, memory_order_acquire) == SLOTS) sched_yield();
        ring[i % SLOTS] = (int16_t)(i * 100);
        atomic_store_explicit(&head, i + 1, memory_order_release);
    }
    return arg;
}

int main(void) {
    pthread_t t;
    if (pthread_create(&t, NULL, produce, NULL)) return 1;
    int sum = 0;
    for (unsigned i = 0; i < SAMPLES; i++) {
        while (atomic_load_explicit(&head, memory_order_acquire) == i) sched_yield();
        sum += ring[i % SLOTS];
        atomic_store_explicit(&tail, i + 1, memory_order_release);
    }
    pthread_join(t, NULL);
    assert(sum == 1000);
    return 0;
}
