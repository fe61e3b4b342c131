// Threads write their own blocks of a temporary file, and main reads them back.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK = 8, WRITERS = 3 };
struct writer { pthread_t thread; int fd, index, complete; };

static void *write_block(void *arg) {
    struct writer *w = arg;
    char block[BLOCK];
    memset(block, 'a' + w->index, sizeof block);
    w->complete = pwrite(w->fd, block, BLOCK, (off_t)w->index * BLOCK) == BLOCK;
    return NULL;
}

int main(void) {
    FILE *file = tmpfile();
    if (!file) return 1;
    struct writer writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){.fd = fileno(file), .index = i};
        pthread_create(&writers[i].thread, NULL, write_block, &writers[i]);
    }
    for (int i = 0; i < WRITERS; i++) {
        pthread_join(writers[i].thread, NULL);
        char block[BLOCK];
        if (writers[i].complete && pread(fileno(file), block, BLOCK, (off_t)i * BLOCK) == BLOCK)
            assert(block[0] == 'a' + i && block[BLOCK - 1] == 'a' + i);
    }
    fclose(file);
    return 0;
}
