// A signal handler posts a semaphore that wakes a thread to dump some counters.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static sem_t requested;
static atomic_int served;

static void on_signal(int number) {
    int saved = errno;
    sem_post(&requested);
    errno = saved;
}

static void *dump(void *unused) {
    while (sem_wait(&requested) != 0)
        if (errno != EINTR) return NULL;
    printf("%d requests served\n", atomic_load(&served));
    return NULL;
}

int main(void) {
    if (sem_init(&requested, 0, 0) != 0) return 1;
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    if (sigaction(SIGUSR1, &action, NULL) != 0) return 1;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    pthread_t t;
    pthread_create(&t, NULL, dump, NULL);
    for (int i = 0; i < 3; i++) served++;
    raise(SIGUSR1);
    pthread_join(t, NULL);
    return 0;
}
