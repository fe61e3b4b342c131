// `SIGUSR1` asks for a reload from outside. That the program sends other signals does not change that.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
static int *limit;
static void *worker(void *arg)
{
    if (kill(getppid(), 0))
        raise(SIGTERM);
    return *limit ? arg : 0;
}
int main(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, 0);
    limit = calloc(1, sizeof *limit);
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    int number;
    sigwait(&wanted, &number);
    pthread_join(thread, 0);
    free(limit);
    return 0;
}
