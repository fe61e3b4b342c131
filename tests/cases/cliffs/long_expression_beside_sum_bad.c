// `copy` is `size`, by an expression that runs replace. The long sum is of another input, and says nothing about either.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static void *worker(void *arg)
{
    return *(int *)arg ? arg : 0; // expect: use-after-free
}
int main(void)
{
    int step = getchar(), sum = 0;
    for (int i = 0; i < 300; i++)
        sum += step;
    int size = getchar(), copy = size;
    for (int i = 0; i < 10; i++)
        copy = copy * 2 - size;
    pthread_t thread;
    int *job = calloc(1, sizeof *job);
    pthread_create(&thread, 0, worker, job);
    if (size < 5 && copy >= 3)
        pthread_detach(thread);
    else
        pthread_join(thread, 0);
    free(job);
    return sum;
}
