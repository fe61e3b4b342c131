// Inserts case-insensitive tags into a hash set with one lock per bucket.
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct tag { struct tag *next; const char *name; };
static struct { pthread_mutex_t lock; struct tag *head; } buckets[2];

static void *insert_all(void *arg) {
    for (const char **name = arg; *name; name++) {
        size_t b = strlen(*name) % 2;
        pthread_mutex_lock(&buckets[b].lock);
        struct tag *t = buckets[b].head;
        while (t && strcasecmp(t->name, *name)) t = t->next;
        if (!t) {
            if (!(t = malloc(sizeof *t))) abort();
            *t = (struct tag){buckets[b].head, *name};
            buckets[b].head = t;
        }
        pthread_mutex_unlock(&buckets[b].lock);
    }
    return NULL;
}

int main(void) {
    const char *mine[] = {"Red", "blue", NULL}, *theirs[] = {"RED", "green", NULL};
    for (int b = 0; b < 2; b++)
        if (pthread_mutex_init(&buckets[b].lock, NULL)) return 1;
    pthread_t worker;
    if (pthread_create(&worker, NULL, insert_all, theirs)) return 1;
    insert_all(mine);
    pthread_join(worker, NULL);
    int distinct = 0;
    for (int b = 0; b < 2; b++) {
        for (struct tag *t = buckets[b].head, *next; t; t = next, distinct++) {
            next = t->next;
            free(t);
        }
        pthread_mutex_destroy(&buckets[b].lock);
    }
    assert(distinct == 3);
    return 0;
}
