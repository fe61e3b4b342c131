// A logger checks and uses its sink around a helper that takes the same recursive mutex again.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct sink {
    long lines;
};

static pthread_mutex_t log_lock;
static struct sink *sink;
static long sequence;

static long next_sequence(void)
{
    pthread_mutex_lock(&log_lock);
    long number = ++sequence;
    pthread_mutex_unlock(&log_lock);
    return number;
}

static void *logger(void *arg)
{
    (void)arg;
    pthread_mutex_lock(&log_lock);
    struct sink *out = sink;
    if (out) {
        pthread_mutex_unlock(&log_lock);
        printf("entry %ld\n", next_sequence());
        pthread_mutex_lock(&log_lock);
        out->lines++; // expect: use-after-free
    }
    pthread_mutex_unlock(&log_lock);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    pthread_mutexattr_t attr;

    pthread_mutexattr_init(&attr);
    pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&log_lock, &attr);
    pthread_mutexattr_destroy(&attr);
    sink = calloc(1, sizeof *sink);
    if (!sink)
        abort();
    if (pthread_create(&tid, NULL, logger, NULL) != 0)
        abort();

    pthread_mutex_lock(&log_lock);
    printf("closing at entry %ld\n", next_sequence());
    free(sink);
    sink = NULL;
    pthread_mutex_unlock(&log_lock);
    pthread_join(tid, NULL);
    return 0;
}
