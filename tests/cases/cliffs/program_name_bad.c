// The program goes through what basename and strrchr return, and tests neither for null.
#include <libgen.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static void *work(void *job) {
    *(int *)job = 1; // expect: use-after-free
    return 0;
}

int main(int argc, char **argv) {
    int unpacks = strcmp(basename(argv[0]), "unpack") == 0;
    int is_hidden = argc > 1 && strrchr(argv[1], '/')[1] == '.';
    int *job = malloc(sizeof *job);
    pthread_t worker;
    pthread_create(&worker, 0, work, job);
    free(job);
    pthread_join(worker, 0);
    return unpacks + is_hidden;
}
