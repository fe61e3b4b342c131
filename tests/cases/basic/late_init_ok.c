// The statistics pointer of a freshly allocated server is set before or after its listener starts.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct stats {
    long accepted;
};

struct server {
    pthread_t thread;
    int port;
    struct stats *stats;
};

static void *listener(void *arg)
{
    struct server *server = arg;

    printf("listening on %d\n", server->port);
    server->stats->accepted++;
    return NULL;
}

int main(void)
{
    static struct stats stats;
    struct server *server = malloc(sizeof *server);

    if (!server)
        abort();
    server->port = 8080;
    server->stats = &stats;
    if (pthread_create(&server->thread, NULL, listener, server) != 0)
        abort();
    pthread_join(server->thread, NULL);
    printf("accepted %ld\n", stats.accepted);
    free(server);
    return 0;
}
