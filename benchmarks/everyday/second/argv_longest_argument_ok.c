// Finds the longest command-line argument with an atomic maximum.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static int count;
static char **words;
static atomic_size_t longest;

static void *measure(void *arg) {
    for (long i = (intptr_t)arg; i < count; i += 2) {
        size_t length = strlen(words[i]);
        size_t best = atomic_load(&longest);
        while (best < length && !atomic_compare_exchange_weak(&longest, &best, length)) {
        }
    }
    return NULL;
}

int main(int argc, char **argv) {
    count = argc;
    words = argv;
    pthread_t t;
    if (pthread_create(&t, NULL, measure, (void *)1)) return 1;
    measure(NULL);
    pthread_join(t, NULL);
    if (argc > 0) assert(strlen(argv[0]) <= longest);
    printf("%zu\n", atomic_load(&longest));
    return 0;
}
