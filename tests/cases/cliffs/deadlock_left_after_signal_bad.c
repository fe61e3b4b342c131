// A worker leaves with the lock, and tells `main`. That only counts it, and waits for the next.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int failures[2];
static void *worker(void *arg)
{
    pthread_mutex_lock(&lock); // expect: deadlock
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
        puts("a worker has failed");
    return 0;
}
