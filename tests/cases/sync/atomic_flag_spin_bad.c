// A sampler updates a histogram inside or just after a spin lock built from an atomic_flag.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

struct histogram {
    long buckets[4];
};

static atomic_flag guard = ATOMIC_FLAG_INIT;
static struct histogram *histogram;

static void spin_acquire(atomic_flag *flag)
{
    while (atomic_flag_test_and_set_explicit(flag, memory_order_acquire))
        sched_yield();
}

static void spin_release(atomic_flag *flag)
{
    atomic_flag_clear_explicit(flag, memory_order_release);
}

static void *sampler(void *arg)
{
    (void)arg;
    spin_acquire(&guard);
    struct histogram *hist = histogram;
    spin_release(&guard);
    if (hist)
        hist->buckets[1]++; // expect: use-after-free
    return NULL;
}

int main(void)
{
    pthread_t tid;

    histogram = calloc(1, sizeof *histogram);
    if (!histogram)
        abort();
    if (pthread_create(&tid, NULL, sampler, NULL) != 0)
        abort();

    spin_acquire(&guard);
    free(histogram);
    histogram = NULL;
    spin_release(&guard);

    pthread_join(tid, NULL);
    return 0;
}
