// Cancels an idle worker, whose clean-up handlers unlock the mutex and free its buffer.
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static int pending, handled;

static void unlock(void *mutex) { pthread_mutex_unlock(mutex); }

static void *work(void *unused) {
    int *scratch = malloc(sizeof *scratch);
    pthread_cleanup_push(free, scratch);
    pthread_mutex_lock(&lock);
    pthread_cleanup_push(unlock, &lock);
    for (;;) {
        while (pending == 0) pthread_cond_wait(&wake, &lock);
        *scratch = pending;
        pending = 0;
        handled += *scratch;
    }
    pthread_cleanup_pop(1);
    pthread_cleanup_pop(1);
    return NULL;
}

int main(void) {
    pthread_t t;
    pthread_create(&t, NULL, work, NULL);
    pthread_mutex_lock(&lock);
    pending = 3;
    pthread_cond_signal(&wake);
    pthread_mutex_unlock(&lock);
    pthread_cancel(t);
    void *result;
    pthread_join(t, &result);
    assert(result == PTHREAD_CANCELED);
    pthread_mutex_lock(&lock);
    assert(pending + handled == 3);
    pthread_mutex_unlock(&lock);
    return 0;
}
