// Times a short sleep on a worker using the monotonic clock.
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

static struct timespec started;
static long long elapsed_ns;

static void *step(void *arg) {
    struct timespec nap = {0, 1000000}, left, now;
    while (nanosleep(&nap, &left) == -1 && errno == EINTR) nap = left;
    if (clock_gettime(CLOCK_MONOTONIC, &now)) return arg;
    assert(now.tv_nsec >= 0 && now.tv_nsec < 1000000000);
    elapsed_ns = (now.tv_sec - started.tv_sec) * 1000000000LL;
    elapsed_ns += now.tv_nsec - started.tv_nsec;
    return arg;
}

int main(void) {
    if (clock_gettime(CLOCK_MONOTONIC, &started)) return 1;
    pthread_t t;
    if (pthread_create(&t, NULL, step, NULL)) return 1;
    pthread_join(t, NULL);
    assert(elapsed_ns >= 0);
    printf("%lld us\n", elapsed_ns / 1000);
    return 0;
}
