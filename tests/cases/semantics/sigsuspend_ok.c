// `main` sleeps in `sigsuspend` until the worker signals the process.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
static volatile sig_atomic_t caught;
static void note(int number) { caught = number; }
static void *worker(void *arg)
{
    *(int *)arg = 1;
    kill(getpid(), SIGUSR2);
    return 0;
}
int main(void)
{
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    signal(SIGUSR2, note);
    pthread_t thread;
    int *result = malloc(sizeof *result);
    pthread_create(&thread, 0, worker, result);
    while (!caught)
        sigsuspend(&before);
    free(result);
    return pthread_join(thread, 0);
}
