// Settings from the command line and the environment decide whether a cache is dropped early and whether a worker uses it.
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct config {
    bool verbose;
    bool low_memory;
};

static struct config config;
static int *cache;

static void load_config(struct config *cfg, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "-v") == 0)
            cfg->verbose = true;
    cfg->low_memory = getenv("LOW_MEMORY") != NULL;
}

static void *resolver(void *arg)
{
    (void)arg;
    if (config.verbose && !config.low_memory)
        printf("cached answer %d\n", cache[0]);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t tid;

    load_config(&config, argc, argv);
    cache = calloc(64, sizeof *cache);
    if (!cache)
        abort();
    if (pthread_create(&tid, NULL, resolver, NULL) != 0)
        abort();
    if (config.low_memory)
        free(cache);
    pthread_join(tid, NULL);
    if (!config.low_memory)
        free(cache);
    return 0;
}
