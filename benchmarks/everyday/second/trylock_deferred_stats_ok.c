// Flushes local statistics when the lock happens to be free, and always at the end.
#include <assert.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long total;

static void *count(void *arg) {
    long pending = 0;
    for (int i = 1; i <= 3; i++) {
        pending += i;
        if (pthread_mutex_trylock(&lock) == 0) {
            total += pending;
            pending = 0;
            pthread_mutex_unlock(&lock);
        }
    }
    if (pending) {
        pthread_mutex_lock(&lock);
        total += pending;
        pthread_mutex_unlock(&lock);
    }
    return arg;
}

int main(void) {
    pthread_t t;
    if (pthread_create(&t, NULL, count, NULL)) return 1;
    count(NULL);
    pthread_join(t, NULL);
    assert(total == 12);
    return 0;
}
