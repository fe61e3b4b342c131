// Detached threads split CSV rows with strsep while main waits for their count to fall.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t idle = PTHREAD_COND_INITIALIZER;
static int running, quantity;

static void *add_row(void *row) {
    char *rest = row;
    char *name = strsep(&rest, ",");
    char *note = strsep(&rest, ",");
    char *amount = strsep(&rest, ",");
    assert(name == row && rest == NULL);
    int value = note[0] == '\0' ? atoi(amount) : 0;
    free(name);
    pthread_mutex_lock(&lock);
    quantity += value;
    if (--running == 0) pthread_cond_signal(&idle);
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    const char *rows[] = {"bolt,,12", "nut,returned,5", "washer,,30"};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    running = 3;
    for (int i = 0; i < 3; i++) {
        pthread_t t;
        pthread_create(&t, &attributes, add_row, strdup(rows[i]));
    }
    pthread_attr_destroy(&attributes);
    pthread_mutex_lock(&lock);
    while (running > 0) pthread_cond_wait(&idle, &lock);
    assert(quantity == 42);
    pthread_mutex_unlock(&lock);
    return 0;
}
