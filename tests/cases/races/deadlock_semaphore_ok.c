// A consumer waits for an item before it takes the lock.
#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t items;
static int item;

static void *produce(void *unused) {
    pthread_mutex_lock(&lock);
    item = 4;
    pthread_mutex_unlock(&lock);
    sem_post(&items);
    return unused;
}

int main(void) {
    pthread_t thread;
    sem_init(&items, 0, 0);
    pthread_create(&thread, NULL, produce, NULL);
    sem_wait(&items);
    pthread_mutex_lock(&lock);
    item--;
    pthread_mutex_unlock(&lock);
    return pthread_join(thread, NULL);
}
