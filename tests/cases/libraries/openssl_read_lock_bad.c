// Two threads take serial numbers under a read lock.
#include <openssl/crypto.h>
#include <pthread.h>
#include <stdio.h>

static CRYPTO_RWLOCK *lock;
static long next_serial = 1;

static void *issue(void *arg) {
    long *serial = arg;
    if (!CRYPTO_THREAD_read_lock(lock))
        return NULL;
    *serial = next_serial++; // expect: data-race
    CRYPTO_THREAD_unlock(lock);
    return NULL;
}

int main(void) {
    pthread_t threads[2];
    long serials[2] = {0};
    lock = CRYPTO_THREAD_lock_new();
    if (!lock)
        return 1;
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, issue, &serials[i]);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    CRYPTO_THREAD_lock_free(lock);
    printf("%ld %ld\n", serials[0], serials[1]);
    return 0;
}
