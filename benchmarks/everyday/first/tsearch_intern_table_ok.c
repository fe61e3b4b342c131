// Interns strings in a search tree so that equal words share one copy.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static void *root;
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;

static int compare(const void *a, const void *b) { return strcmp(a, b); }

static char *intern(const char *word) {
    pthread_rwlock_rdlock(&lock);
    char **node = tfind(word, &root, compare);
    char *known = node ? *node : NULL;
    pthread_rwlock_unlock(&lock);
    if (known) return known;

    char *copy = strdup(word);
    pthread_rwlock_wrlock(&lock);
    known = *(char **)tsearch(copy, &root, compare);
    pthread_rwlock_unlock(&lock);
    if (known != copy) free(copy);
    return known;
}

static void *work(void *word) {
    intern(word);
    return intern("common");
}

int main(void) {
    pthread_t a, b;
    void *first, *second;
    pthread_create(&a, NULL, work, "alpha");
    pthread_create(&b, NULL, work, "omega");
    pthread_join(a, &first);
    pthread_join(b, &second);
    assert(first == second);
    assert(strcmp(first, "common") == 0);
    tdestroy(root, free);
    return 0;
}
