// A supervisor thread starts an indexer of its own, and main frees the catalog after joining only the supervisor.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct catalog {
    int entries;
};

static pthread_t indexer_tid;

static void *indexer(void *arg)
{
    struct catalog *catalog = arg;

    catalog->entries += 12; // expect: use-after-free
    return NULL;
}

static void *supervisor(void *arg)
{
    if (pthread_create(&indexer_tid, NULL, indexer, arg) != 0)
        abort();
    puts("indexer started");
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct catalog *catalog = calloc(1, sizeof *catalog);

    if (!catalog)
        abort();
    if (pthread_create(&tid, NULL, supervisor, catalog) != 0)
        abort();
    pthread_join(tid, NULL);
    free(catalog);
    pthread_join(indexer_tid, NULL);
    return 0;
}
