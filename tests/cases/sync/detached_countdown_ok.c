// Detached fetchers count down under a mutex, and main frees their settings once its condition wait is over.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define FETCHERS 3

struct settings {
    int retries;
};

static pthread_mutex_t count_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static int remaining = FETCHERS;

static void *fetcher(void *arg)
{
    const struct settings *settings = arg;

    printf("fetching with %d retries\n", settings->retries);
    pthread_mutex_lock(&count_lock);
    remaining--;
    pthread_cond_signal(&finished);
    pthread_mutex_unlock(&count_lock);
    return NULL;
}

int main(void)
{
    struct settings *settings = malloc(sizeof *settings);

    if (!settings)
        abort();
    settings->retries = 5;
    for (int i = 0; i < FETCHERS; i++) {
        pthread_t tid;

        if (pthread_create(&tid, NULL, fetcher, settings) != 0)
            abort();
        pthread_detach(tid);
    }

    pthread_mutex_lock(&count_lock);
    while (remaining > 0)
        pthread_cond_wait(&finished, &count_lock);
    pthread_mutex_unlock(&count_lock);
    free(settings);
    return 0;
}
