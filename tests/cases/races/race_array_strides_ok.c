// Workers take every n-th element, each from its own first one.
#include <pthread.h>

struct share { int first, step; };
static int squares[300];

static void *fill(void *argument) {
    struct share *share = argument;
    for (int i = share->first; i < 300; i += share->step) squares[i] = i * i;
    return NULL;
}

int main(void) {
    pthread_t threads[3];
    struct share shares[3];
    for (int i = 0; i < 3; i++) {
        shares[i] = (struct share){i, 3};
        pthread_create(&threads[i], NULL, fill, &shares[i]);
    }
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    return squares[5] != 25;
}
