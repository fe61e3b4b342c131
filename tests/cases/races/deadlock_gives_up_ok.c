// A worker leaves with the lock. It has first asked `main` to end the process.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *worker(void *arg)
{
    pthread_mutex_lock(&lock);
    if (getchar() == '!') {
        kill(getpid(), SIGUSR1);
        pthread_exit(0);
    }
    pthread_mutex_unlock(&lock);
    return arg;
}
int main(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, 0);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], 0, worker, 0);
    int number;
    sigwait(&wanted, &number);
    _exit(1);
}
