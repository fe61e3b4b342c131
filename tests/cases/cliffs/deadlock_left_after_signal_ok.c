// A worker leaves with the lock, and tells `main`, which ends the process.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int failures[2];
static void *worker(void *arg)
{
    pthread_mutex_lock(&lock);
    if (getchar() == '!') {
        kill(getpid(), SIGWINCH);
        write(failures[1], "!", 1);
        pthread_exit(0);
    }
    pthread_mutex_unlock(&lock);
    return arg;
}
int main(void)
{
    if (pipe(failures))
        return 1;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], 0, worker, 0);
    char mark;
    while (read(failures[0], &mark, 1) == 1)
        _exit(1);
    return 0;
}
