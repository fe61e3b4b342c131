// A request is copied by assignment and by memcpy for a sender thread, with or without a body of its own.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct request {
    int id;
    size_t length;
    char *body;
};

static struct request outgoing;

static void *sender(void *arg)
{
    struct request req;

    memcpy(&req, arg, sizeof req);
    printf("request %d starts with %c\n", req.id, req.body[0]);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct request draft = { .id = 7, .length = 4, .body = strdup("ping") };

    if (!draft.body)
        abort();
    outgoing = draft;
    outgoing.body = strdup(draft.body);
    if (!outgoing.body)
        abort();
    if (pthread_create(&tid, NULL, sender, &outgoing) != 0)
        abort();
    free(draft.body);
    pthread_join(tid, NULL);
    free(outgoing.body);
    return 0;
}
