// A simulation frees its parameters after 100000 steps, while or after main prints them.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define STEPS 100000

struct params {
    double rate;
};

static double balance = 1.0;

static void *simulate(void *arg)
{
    struct params *params = arg;

    for (int step = 0; step < STEPS; step++)
        balance += balance * params->rate;
    free(params);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct params *params = malloc(sizeof *params);

    if (!params)
        abort();
    params->rate = 0.00001;
    printf("rate %f\n", params->rate);
    if (pthread_create(&tid, NULL, simulate, params) != 0)
        abort();
    pthread_join(tid, NULL);
    printf("balance %f\n", balance);
    return 0;
}
