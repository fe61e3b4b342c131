// Two threads guard one field with its object's lock.
#include <pthread.h>
#include <stdlib.h>

struct account { pthread_mutex_t lock; long balance; };
static struct account *accounts[2];

static void *pay_in(void *unused) {
    pthread_mutex_t *lock = &accounts[0]->lock;
    pthread_mutex_lock(lock);
    accounts[0]->balance += 5;
    pthread_mutex_unlock(lock);
    return unused;
}

int main(void) {
    pthread_t thread;
    for (int i = 0; i < 2; i++) {
        accounts[i] = calloc(1, sizeof(struct account));
        pthread_mutex_init(&accounts[i]->lock, NULL);
    }
    pthread_create(&thread, NULL, pay_in, NULL);
    pthread_mutex_lock(&accounts[0]->lock);
    accounts[0]->balance -= 3;
    pthread_mutex_unlock(&accounts[0]->lock);
    return pthread_join(thread, NULL);
}
