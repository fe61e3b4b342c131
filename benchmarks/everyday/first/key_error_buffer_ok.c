// Gives every thread its own error message buffer, freed when the thread ends.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_key_t key;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static atomic_int live;

static void release(void *buffer) {
    free(buffer);
    live--;
}

static void make_key(void) {
    if (pthread_key_create(&key, release) != 0) exit(1);
}

static char *last_error(void) {
    pthread_once(&once, make_key);
    char *buffer = pthread_getspecific(key);
    if (!buffer) {
        buffer = calloc(32, 1);
        pthread_setspecific(key, buffer);
        live++;
    }
    return buffer;
}

static void *work(void *file) {
    assert(last_error()[0] == '\0');
    snprintf(last_error(), 32, "cannot open %s", (char *)file);
    assert(strstr(last_error(), file) != NULL);
    return NULL;
}

int main(void) {
    pthread_t a, b;
    pthread_create(&a, NULL, work, "a.conf");
    pthread_create(&b, NULL, work, "b.conf");
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    assert(live == 0);
    return 0;
}
