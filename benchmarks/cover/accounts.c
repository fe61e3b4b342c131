// Deadlocks in some runs: two threads move money in opposite directions, and each locks its own account first.
// Usage: accounts TRANSFERS

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static struct account {
    pthread_mutex_t lock;
    long balance;
} accounts[2] = {{PTHREAD_MUTEX_INITIALIZER, 100}, {PTHREAD_MUTEX_INITIALIZER, 100}};
static int transfers;

static void *pay(void *argument) {
    struct account *from = &accounts[(long)argument], *to = &accounts[1 - (long)argument];
    for (int i = 0; i < transfers; i++) {
        pthread_mutex_lock(&from->lock);
        pthread_mutex_lock(&to->lock);
        from->balance -= i;
        to->balance += i;
        pthread_mutex_unlock(&to->lock);
        pthread_mutex_unlock(&from->lock);
    }
    return NULL;
}

int main(int argc, char **argv) {
    transfers = argc > 1 ? atoi(argv[1]) : 2;
    pthread_t handles[2];
    for (long id = 0; id < 2; id++) pthread_create(&handles[id], NULL, pay, (void *)id);
    for (int id = 0; id < 2; id++) pthread_join(handles[id], NULL);
    printf("%ld %ld\n", accounts[0].balance, accounts[1].balance);
    return 0;
}
