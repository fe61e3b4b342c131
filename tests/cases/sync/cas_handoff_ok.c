// A runner and a canceller race to claim a job with compare-and-swap, and the one that wins frees it.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { PENDING, RUNNING, CANCELLED };

struct job {
    int id;
};

static atomic_int state = PENDING;

static void *runner(void *arg)
{
    struct job *job = arg;
    int expected = PENDING;

    if (atomic_compare_exchange_strong(&state, &expected, RUNNING)) {
        printf("running job %d\n", job->id);
        free(job);
    }
    return NULL;
}

static void cancel(struct job *job)
{
    int expected = PENDING;

    if (!atomic_compare_exchange_strong(&state, &expected, CANCELLED))
        return;
    free(job);
}

int main(void)
{
    pthread_t tid;
    struct job *job = malloc(sizeof *job);

    if (!job)
        abort();
    job->id = 42;
    if (pthread_create(&tid, NULL, runner, job) != 0)
        abort();
    cancel(job);
    pthread_join(tid, NULL);
    return 0;
}
