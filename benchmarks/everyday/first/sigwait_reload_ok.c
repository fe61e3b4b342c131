// A signal thread replaces the configuration on SIGHUP and leaves on SIGTERM.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sigset_t wanted;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *config;

static void *handle_signals(void *unused) {
    int number;
    while (sigwait(&wanted, &number) == 0 && number != SIGTERM) {
        assert(number == SIGHUP);
        char *fresh = strdup("level=debug");
        pthread_mutex_lock(&lock);
        char *old = config;
        config = fresh;
        pthread_mutex_unlock(&lock);
        free(old);
    }
    return NULL;
}

int main(void) {
    config = strdup("level=info");
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGHUP);
    sigaddset(&wanted, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    signal(SIGHUP, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    pthread_t t;
    pthread_create(&t, NULL, handle_signals, NULL);
    kill(getpid(), SIGHUP);
    pthread_mutex_lock(&lock);
    printf("level is %s\n", strchr(config, '=') + 1);
    pthread_mutex_unlock(&lock);
    kill(getpid(), SIGTERM);
    pthread_join(t, NULL);
    free(config);
    return 0;
}
