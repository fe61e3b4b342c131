// Each worker in an array has its own buffer, which main frees before or after joining that worker.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define WORKERS 4
#define BUFFER_SIZE 64

struct worker {
    pthread_t thread;
    int id;
    char *buffer;
};

static void *worker_run(void *arg)
{
    struct worker *self = arg;

    snprintf(self->buffer, BUFFER_SIZE, "worker %d done", self->id);
    return NULL;
}

int main(void)
{
    struct worker workers[WORKERS];

    for (int i = 0; i < WORKERS; i++) {
        workers[i].id = i;
        workers[i].buffer = malloc(BUFFER_SIZE);
        if (!workers[i].buffer)
            abort();
        if (pthread_create(&workers[i].thread, NULL, worker_run, &workers[i]) != 0)
            abort();
    }
    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        free(workers[i].buffer);
    }
    return 0;
}
