// Sums a range with as many workers as the -j option asks for.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_JOBS 4
static int jobs = 2, verbose;
static struct job { pthread_t thread; int first; long sum; } table[MAX_JOBS];

static void *work(void *arg) {
    struct job *job = arg;
    for (int i = job->first; i < 20; i += jobs) job->sum += i;
    if (verbose) fprintf(stderr, "job %d: %ld\n", job->first, job->sum);
    return NULL;
}

int main(int argc, char **argv) {
    int opt;
    while ((opt = getopt(argc, argv, "vj:")) != -1) {
        if (opt == 'v') {
            verbose = 1;
        } else if (opt == 'j') {
            char *end;
            errno = 0;
            long n = strtol(optarg, &end, 10);
            if (errno || end == optarg || *end || n < 1 || n > MAX_JOBS) return 2;
            jobs = (int)n;
        } else {
            return 2;
        }
    }
    for (int i = 0; i < jobs; i++) {
        table[i].first = i;
        pthread_create(&table[i].thread, NULL, work, &table[i]);
    }
    long total = 0;
    for (int i = 0; i < jobs; i++) {
        pthread_join(table[i].thread, NULL);
        total += table[i].sum;
    }
    assert(total == 190);
    return 0;
}
