// A task queue with one producer and three consumers: searches files for a word, and prints each match under a lock.
// The names of the files come from standard input, one on each line.
// Usage: scan WORD

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONSUMERS 3
#define ROOM 8

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t has_room, has_task;
    char *tasks[ROOM];
    int first, count, is_closed;
};

static struct queue queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};
static pthread_mutex_t output = PTHREAD_MUTEX_INITIALIZER;
static const char *word = "x";
static long matches, failures;

static void put(struct queue *own, char *task) {
    pthread_mutex_lock(&own->lock);
    while (own->count == ROOM) pthread_cond_wait(&own->has_room, &own->lock);
    own->tasks[(own->first + own->count++) % ROOM] = task;
    pthread_cond_signal(&own->has_task);
    pthread_mutex_unlock(&own->lock);
}

static int get(struct queue *own, char **task) {
    pthread_mutex_lock(&own->lock);
    while (own->count == 0 && !own->is_closed) pthread_cond_wait(&own->has_task, &own->lock);
    int has_task = own->count > 0;
    if (has_task) {
        *task = own->tasks[own->first];
        own->first = (own->first + 1) % ROOM;
        own->count--;
        pthread_cond_signal(&own->has_room);
    }
    pthread_mutex_unlock(&own->lock);
    return has_task;
}

static void scan(const char *name) {
    FILE *file = fopen(name, "r");
    if (!file) {
        pthread_mutex_lock(&output);
        failures++;
        pthread_mutex_unlock(&output);
        return;
    }
    char line[256];
    for (long number = 1; fgets(line, sizeof line, file); number++) {
        if (!strstr(line, word)) continue;
        pthread_mutex_lock(&output);
        printf("%s:%ld\n", name, number);
        matches++;
        pthread_mutex_unlock(&output);
    }
    fclose(file);
}

static void *consume(void *argument) {
    for (char *name; get(argument, &name); free(name)) scan(name);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) word = argv[1];
    pthread_t handles[CONSUMERS];
    for (int id = 0; id < CONSUMERS; id++) pthread_create(&handles[id], NULL, consume, &queue);

    for (char name[128]; scanf("%127s", name) == 1;) put(&queue, strdup(name));
    pthread_mutex_lock(&queue.lock);
    queue.is_closed = 1;
    pthread_cond_broadcast(&queue.has_task);
    pthread_mutex_unlock(&queue.lock);

    for (int id = 0; id < CONSUMERS; id++) pthread_join(handles[id], NULL);
    printf("%ld matches, %ld files not read\n", matches, failures);
    return 0;
}
