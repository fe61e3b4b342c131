// Three threads borrow two buffers, found with ffs in a mask that a semaphore counts.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <strings.h>

static char buffers[2][24];
static int free_mask = 0x3;
static sem_t available;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *name) {
    while (sem_wait(&available) != 0)
        if (errno != EINTR) return NULL;
    pthread_mutex_lock(&lock);
    int slot = ffs(free_mask) - 1;
    free_mask &= ~(1 << slot);
    pthread_mutex_unlock(&lock);

    snprintf(buffers[slot], sizeof buffers[slot], "%s in slot %d", (char *)name, slot);
    puts(buffers[slot]);

    pthread_mutex_lock(&lock);
    free_mask |= 1 << slot;
    pthread_mutex_unlock(&lock);
    sem_post(&available);
    return NULL;
}

int main(void) {
    char *names[] = {"red", "green", "blue"};
    pthread_t threads[3];
    if (sem_init(&available, 0, 2) != 0) return 1;
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, names[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    sem_destroy(&available);
    return 0;
}
