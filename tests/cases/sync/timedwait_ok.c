// Main waits a second for a lookup and frees the query afterwards, with or without regard for a timeout.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct query {
    int address;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;
static int done;

static void *lookup(void *arg)
{
    struct query *query = arg;

    query->address = 42;
    pthread_mutex_lock(&lock);
    done = 1;
    pthread_cond_signal(&answered);
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct timespec deadline;
    int err = 0;
    struct query *query = calloc(1, sizeof *query);

    if (!query)
        abort();
    if (pthread_create(&tid, NULL, lookup, query) != 0)
        abort();
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 1;

    pthread_mutex_lock(&lock);
    while (!done && err != ETIMEDOUT)
        err = pthread_cond_timedwait(&answered, &lock, &deadline);
    pthread_mutex_unlock(&lock);

    if (err == ETIMEDOUT) {
        puts("lookup timed out");
        pthread_join(tid, NULL);
    } else {
        printf("address %d\n", query->address);
        pthread_detach(tid);
    }
    free(query);
    return 0;
}
