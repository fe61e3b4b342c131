// The value of a future is read after a condition wait that does or does not survive a spurious wakeup.
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

struct future {
    pthread_mutex_t lock;
    pthread_cond_t resolved;
    bool ready;
    void *value;
};

static void future_set(struct future *future, void *value)
{
    pthread_mutex_lock(&future->lock);
    future->value = value;
    future->ready = true;
    pthread_cond_broadcast(&future->resolved);
    pthread_mutex_unlock(&future->lock);
}

static void *future_get(struct future *future)
{
    pthread_mutex_lock(&future->lock);
    if (!future->ready)
        pthread_cond_wait(&future->resolved, &future->lock);
    void *value = future->value;
    pthread_mutex_unlock(&future->lock);
    return value;
}

static void *compute(void *arg)
{
    long *answer = malloc(sizeof *answer);

    if (!answer)
        abort();
    *answer = 6 * 7;
    future_set(arg, answer);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct future future = { .ready = false, .value = NULL };

    pthread_mutex_init(&future.lock, NULL);
    pthread_cond_init(&future.resolved, NULL);
    if (pthread_create(&tid, NULL, compute, &future) != 0)
        abort();

    long *answer = future_get(&future);
    printf("answer %ld\n", *answer); // expect: null-dereference
    pthread_join(tid, NULL);
    free(answer);
    pthread_cond_destroy(&future.resolved);
    pthread_mutex_destroy(&future.lock);
    return 0;
}
