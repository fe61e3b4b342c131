// Tracks the extremes of parsed temperatures under a POSIX spin lock.
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_spinlock_t lock;
static double low = 1000, high = -1000;

static void *scan(void *arg) {
    const char *p = arg;
    for (;;) {
        char *end;
        double value = strtod(p, &end);
        if (end == p) return NULL;
        p = end;
        pthread_spin_lock(&lock);
        if (value < low) low = value;
        if (value > high) high = value;
        pthread_spin_unlock(&lock);
    }
}

int main(void) {
    if (pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE)) return 1;
    pthread_t t;
    if (pthread_create(&t, NULL, scan, "12.5 -3.25 8")) return 1;
    scan("21.5 4");
    pthread_join(t, NULL);
    pthread_spin_destroy(&lock);
    assert(low == -3.25 && high == 21.5);
    return 0;
}
