// Adds up the sizes of the visible files in a directory, with two threads sharing the list.
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static struct dirent **entries;
static int count;
static atomic_long cursor;
static atomic_ullong bytes;

static int visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static void *measure(void *unused) {
    long i;
    while ((i = atomic_fetch_add(&cursor, 1)) < count) {
        struct stat info;
        assert(entries[i]->d_name[0] != '.');
        if (lstat(entries[i]->d_name, &info) == 0 && S_ISREG(info.st_mode))
            bytes += (unsigned long long)info.st_size;
        free(entries[i]);
    }
    return NULL;
}

int main(void) {
    count = scandir(".", &entries, visible, alphasort);
    if (count < 0) {
        perror("scandir");
        return 1;
    }
    pthread_t t;
    pthread_create(&t, NULL, measure, NULL);
    measure(NULL);
    pthread_join(t, NULL);
    free(entries);
    printf("%llu bytes in %d entries\n", atomic_load(&bytes), count);
    return 0;
}
