// `enter` and `leave` are too long to run, and each uses the lock on one path only.
#include <pthread.h>
#include <stdio.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int is_threaded, count;
#define EIGHT(step) step step step step step step step step
#define SLOWLY EIGHT(EIGHT(EIGHT(if (getchar() == '!') puts("!");)))
static void enter(void)
{
    SLOWLY
    if (is_threaded)
        pthread_mutex_lock(&lock);
}
static void leave(void)
{
    SLOWLY
    if (is_threaded)
        pthread_mutex_unlock(&lock);
}
static void *worker(void *arg)
{
    enter();
    count++; // expect: data-race
    leave();
    return arg;
}
int main(void)
{
    pthread_t threads[2];
    is_threaded = 0;
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], 0, worker, 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], 0);
}
