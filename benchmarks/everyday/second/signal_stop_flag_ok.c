// A signal handler sets a lock-free flag that tells the worker to stop.
#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int stop;
static unsigned long rounds;

static void on_signal(int number) { atomic_store(&stop, number); }

static void *work(void *arg) {
    while (!atomic_load(&stop)) {
        rounds++;
        sched_yield();
    }
    return arg;
}

int main(void) {
    struct sigaction action = {.sa_handler = on_signal};
    sigset_t set;
    sigemptyset(&action.sa_mask);
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    if (sigaction(SIGUSR1, &action, NULL)) return 1;
    if (pthread_sigmask(SIG_UNBLOCK, &set, NULL)) return 1;
    pthread_t t;
    if (pthread_create(&t, NULL, work, NULL)) return 1;
    if (raise(SIGUSR1)) atomic_store(&stop, SIGUSR1);
    pthread_join(t, NULL);
    assert(atomic_load(&stop) == SIGUSR1);
    printf("%lu rounds\n", rounds);
    return 0;
}
