// A logger whose shutdown tells its thread to stop, and frees the state without waiting for it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct logger {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int pending, stopping;
};

static void *drain(void *argument)
{
    struct logger *logger = argument;
    pthread_mutex_lock(&logger->lock);
    while (!logger->stopping)
        pthread_cond_wait(&logger->changed, &logger->lock);
    printf("%d lines were pending\n", logger->pending);
    pthread_mutex_unlock(&logger->lock);
    return NULL;
}

static void logger_close(struct logger *logger)
{
    pthread_mutex_lock(&logger->lock);
    logger->stopping = 1;
    pthread_cond_signal(&logger->changed);
    pthread_mutex_unlock(&logger->lock);
    free(logger);
}

int main(void)
{
    struct logger *logger = calloc(1, sizeof *logger);
    if (!logger)
        return 1;
    pthread_mutex_init(&logger->lock, NULL);
    pthread_cond_init(&logger->changed, NULL);
    pthread_create(&logger->thread, NULL, drain, logger);
    logger_close(logger);
    return 0;
}
