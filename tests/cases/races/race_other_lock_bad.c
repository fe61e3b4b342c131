// Two threads guard one field, each with another object's lock.
#include <pthread.h>
#include <stdlib.h>

struct account { pthread_mutex_t lock; long balance; };
static struct account *accounts[2];

static void *pay_in(void *unused) {
    pthread_mutex_t *lock = &accounts[1]->lock;
    pthread_mutex_lock(lock);
    accounts[0]->balance += 5; // expect: data-race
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
    accounts[0]->balance -= 3; // expect: data-race
    pthread_mutex_unlock(&accounts[0]->lock);
    return pthread_join(thread, NULL);
}
