// The expression for `copy` doubles in each lap, so that not even refinement can keep it whole.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static void *worker(void *arg)
{
    return *(int *)arg ? arg : 0; // expect: use-after-free
}
int main(void)
{
    int size = getchar(), copy = size;
    for (int i = 0; i < 12; i++)
        copy = copy * 3 - copy - size;
    pthread_t thread;
    int *job = calloc(1, sizeof *job);
    pthread_create(&thread, 0, worker, job);
    if (copy == 7)
        pthread_detach(thread);
    else
        pthread_join(thread, 0);
    free(job);
}
