// Keeps a high-score table sorted with memmove, guarded by a binary semaphore.
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

static sem_t guard;
static int scores[4];
static size_t filled;

static void *submit(void *arg) {
    const int *mine = arg;
    for (int i = 0; i < 2; i++) {
        while (sem_wait(&guard))
            if (errno != EINTR) abort();
        size_t at = 0;
        while (at < filled && scores[at] > mine[i]) at++;
        memmove(scores + at + 1, scores + at, (filled - at) * sizeof *scores);
        scores[at] = mine[i];
        filled++;
        sem_post(&guard);
    }
    return NULL;
}

int main(void) {
    int first[] = {30, 90}, second[] = {70, 10};
    if (sem_init(&guard, 0, 1)) return 1;
    pthread_t t;
    if (pthread_create(&t, NULL, submit, first)) return 1;
    submit(second);
    pthread_join(t, NULL);
    sem_destroy(&guard);
    assert(filled == 4 && scores[0] == 90 && scores[3] == 10);
    return 0;
}
