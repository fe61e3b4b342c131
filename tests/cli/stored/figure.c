// The program of Figure 3.1 of the thesis: five threads, which all take one lock or all take another.
// Usage: figure X

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 5

static pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
static int x;

static void *work(void *id) {
    if (x == 0) {
        pthread_mutex_lock(&a);
        printf("a%ld ", (long)id);
        pthread_mutex_unlock(&a);
    } else {
        pthread_mutex_lock(&b);
        printf("b%ld ", (long)id);
        pthread_mutex_unlock(&b);
    }
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    x = atoi(argv[1]);
    pthread_t handles[THREADS];
    for (long id = 0; id < THREADS; id++) pthread_create(&handles[id], NULL, work, (void *)id);
    for (int id = 0; id < THREADS; id++) pthread_join(handles[id], NULL);
    puts("");
    return 0;
}
