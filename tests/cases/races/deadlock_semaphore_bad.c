// A consumer waits for an item while it holds the lock that the producer needs.
#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t items;
static int item;

static void *produce(void *unused) {
    pthread_mutex_lock(&lock); // expect: deadlock
    item = 4;
    pthread_mutex_unlock(&lock);
    sem_post(&items);
    return unused;
}

int main(void) {
    pthread_t thread;
    sem_init(&items, 0, 0);
    pthread_create(&thread, NULL, produce, NULL);
    pthread_mutex_lock(&lock);
    sem_wait(&items); // expect: deadlock
    item--;
    pthread_mutex_unlock(&lock);
    return pthread_join(thread, NULL);
}
