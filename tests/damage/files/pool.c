// A little of all that canary follows, and a queue that is freed under its worker.
#include <assert.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job { struct job *next; int (*run)(struct job *); char name[8]; };
struct queue { pthread_mutex_t lock; pthread_cond_t filled; struct job *first; atomic_int done; };

void *take(size_t size);
void give_back(void *memory, int count);

static const double weights[2] = {0.5, 1.5};
static _Thread_local int seen;

static int first_of(int count, ...) {
    va_list list;
    va_start(list, count);
    int first = va_arg(list, int);
    va_end(list);
    return first;
}

static int print(struct job *job) { return printf("%s %f\n", job->name, weights[seen++ % 2] * 2); }

void *work(void *argument) {
    struct queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->first) pthread_cond_wait(&queue->filled, &queue->lock);
    struct job job = *queue->first;
    pthread_mutex_unlock(&queue->lock);
    assert(job.run);
    queue->done += job.run(&job) > 0;
    return NULL;
}

void submit(struct queue *queue, int kind) {
    struct job *job = calloc(1, sizeof *job);
    switch (first_of(1, kind)) {
    case 1: strcpy(job->name, "one"); break;
    case 2: give_back(take(16), 1); break;
    }
    job->run = print;
    pthread_mutex_lock(&queue->lock);
    queue->first = job;
    pthread_cond_signal(&queue->filled);
    pthread_mutex_unlock(&queue->lock);
}

int main(int count, char **arguments) {
    struct queue *queue = calloc(1, sizeof *queue);
    pthread_t thread;
    pthread_create(&thread, NULL, work, queue);
    submit(queue, count);
    free(queue);
    return pthread_join(thread, NULL);
}

__attribute__((weak)) void *take(size_t size) { return malloc(size); }
__attribute__((weak)) void give_back(void *memory, int count) { free(memory); }
