// An optional monitor is joined at shutdown only if its started flag was set.
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct monitor {
    pthread_t thread;
    bool started;
    long *samples;
};

static void *monitor_run(void *arg)
{
    struct monitor *mon = arg;

    for (int i = 0; i < 4; i++)
        mon->samples[i] = i * 10;
    return NULL;
}

static void monitor_start(struct monitor *mon)
{
    if (pthread_create(&mon->thread, NULL, monitor_run, mon) != 0)
        abort();
    mon->started = true;
}

static void monitor_shutdown(struct monitor *mon)
{
    if (mon->started) {
        pthread_join(mon->thread, NULL);
        mon->started = false;
    }
    free(mon->samples);
}

int main(int argc, char **argv)
{
    struct monitor mon = { .samples = calloc(4, sizeof(long)) };

    if (!mon.samples)
        abort();
    if (argc > 1 && strcmp(argv[1], "--monitor") == 0)
        monitor_start(&mon);
    puts("serving");
    monitor_shutdown(&mon);
    return 0;
}
