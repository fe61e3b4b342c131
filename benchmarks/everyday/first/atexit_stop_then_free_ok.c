// Exit handlers stop a sampling thread first and free its statistics afterwards.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct stats { unsigned long samples; } *stats;
static atomic_bool stopping;
static pthread_t sampler;

static void *sample(void *unused) {
    do {
        stats->samples++;
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    } while (!atomic_load(&stopping));
    return NULL;
}

static void free_stats(void) {
    printf("%lu samples\n", stats->samples);
    free(stats);
    stats = NULL;
}

static void stop_sampler(void) {
    atomic_store(&stopping, 1);
    pthread_join(sampler, NULL);
}

int main(int argc, char **argv) {
    stats = calloc(1, sizeof *stats);
    if (atexit(free_stats) != 0) return 1;
    if (pthread_create(&sampler, NULL, sample, NULL) != 0) return 1;
    if (atexit(stop_sampler) != 0) {
        stop_sampler();
        return 1;
    }
    if (argc > 1) {
        fprintf(stderr, "unexpected argument: %s\n", argv[1]);
        exit(2);
    }
    return 0;
}
