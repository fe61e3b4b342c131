// Resolves a path in a thread and prints its last component and its extension.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct resolved { const char *input; char *full, *name, *extension; };

static void *resolve(void *arg) {
    struct resolved *r = arg;
    r->full = realpath(r->input, NULL);
    if (!r->full) return NULL;
    assert(r->full[0] == '/');
    char *slash = strrchr(r->full, '/');
    *slash = '\0';
    r->name = slash + 1;
    r->extension = strchrnul(r->name, '.');
    if (*r->extension) *r->extension++ = '\0';
    return NULL;
}

int main(int argc, char **argv) {
    struct resolved r = {.input = argc > 1 ? argv[1] : "."};
    pthread_t t;
    pthread_create(&t, NULL, resolve, &r);
    printf("resolving %s\n", r.input);
    pthread_join(t, NULL);
    if (!r.full) return 1;
    printf("directory '%s', name '%s', extension '%s'\n", r.full, r.name, r.extension);
    free(r.full);
    return 0;
}
