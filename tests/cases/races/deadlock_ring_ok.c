// Five stations each take the lower of their two tracks first.
#include <pthread.h>

static pthread_mutex_t tracks[5];

static void *shunt(void *argument) {
    long first = (long)argument, second = (first + 1) % 5;
    if (second < first) second = first, first = 0;
    for (int round = 0; round < 100; round++) {
        pthread_mutex_lock(&tracks[first]);
        pthread_mutex_lock(&tracks[second]);
        pthread_mutex_unlock(&tracks[second]);
        pthread_mutex_unlock(&tracks[first]);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[5];
    for (long i = 0; i < 5; i++) pthread_mutex_init(&tracks[i], NULL);
    for (long i = 0; i < 5; i++) pthread_create(&threads[i], NULL, shunt, (void *)i);
    for (long i = 0; i < 5; i++) pthread_join(threads[i], NULL);
    for (long i = 0; i < 5; i++) pthread_mutex_destroy(&tracks[i]);
}
