// Registers names and their aliases in a growing array under a recursive mutex.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock;
static char **names;
static size_t count, capacity;

static void add(const char *prefix, const char *name) {
    char *full;
    if (asprintf(&full, "%s%s", prefix, name) < 0) return;
    pthread_mutex_lock(&lock);
    if (count == capacity) {
        capacity = capacity ? 2 * capacity : 1;
        names = reallocarray(names, capacity, sizeof *names);
    }
    names[count++] = full;
    pthread_mutex_unlock(&lock);
}

static void *add_with_alias(void *name) {
    pthread_mutex_lock(&lock);
    add("--", name);
    add("--no-", name);
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    pthread_t t;
    pthread_create(&t, NULL, add_with_alias, "color");
    add_with_alias("pager");
    pthread_join(t, NULL);
    for (size_t i = 0; i < count; i++) {
        assert(strncmp(names[i], "--", 2) == 0);
        puts(names[i] + 2);
        free(names[i]);
    }
    free(names);
    pthread_mutex_destroy(&lock);
    return 0;
}
