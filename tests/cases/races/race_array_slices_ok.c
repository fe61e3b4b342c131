// Each worker fills its own slice of an array.
#include <pthread.h>

struct slice { int from, to; };
static double samples[400];

static void *fill(void *argument) {
    struct slice *slice = argument;
    for (int i = slice->from; i < slice->to; i++) samples[i] = i;
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    struct slice slices[4];
    for (int i = 0; i < 4; i++) {
        slices[i] = (struct slice){i * 100, i * 100 + 100};
        pthread_create(&threads[i], NULL, fill, &slices[i]);
    }
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    return samples[7] > 7;
}
