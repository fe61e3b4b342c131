// Rounding down gives no larger number. The solver does not divide.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static void *worker(void *arg)
{
    return *(int *)arg ? arg : 0;
}
int main(void)
{
    int size = getchar(), copy = size;
    copy = size / 3 * 3;
    pthread_t thread;
    int *job = calloc(1, sizeof *job);
    pthread_create(&thread, 0, worker, job);
    if (size > 0 && copy > size)
        pthread_detach(thread);
    else
        pthread_join(thread, 0);
    free(job);
}
