// Process-wide counters with init and shutdown, rolled into totals by a background thread.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define METRICS_MAX 4

struct table {
    long recent[METRICS_MAX];
    long total[METRICS_MAX];
};

static pthread_mutex_t g_lock = PTHREAD_MUTEX_INITIALIZER;
static struct table *g_table;
static pthread_t g_roller;
static int g_active;

static void roll_locked(void) {
    for (int i = 0; i < METRICS_MAX; i++) {
        g_table->total[i] += g_table->recent[i];
        g_table->recent[i] = 0;
    }
}

static void *roller_main(void *unused) {
    (void)unused;
    pthread_mutex_lock(&g_lock);
    while (g_active) {
        pthread_mutex_unlock(&g_lock);
        usleep(5000);
        pthread_mutex_lock(&g_lock);
        if (!g_active)
            break;
        roll_locked();
    }
    pthread_mutex_unlock(&g_lock);
    return NULL;
}

/* All functions return 1 on success. Call init and shutdown from the main thread only. */
int metrics_init(void) {
    if (g_table)
        return 1;
    g_table = calloc(1, sizeof *g_table);
    if (!g_table)
        return 0;
    g_active = 1;
    if (pthread_create(&g_roller, NULL, roller_main, NULL) != 0) {
        g_active = 0;
        free(g_table);
        g_table = NULL;
        return 0;
    }
    return 1;
}

/* Add and total are thread-safe once init has returned. */
int metrics_add(unsigned id, int delta) {
    pthread_mutex_lock(&g_lock);
    int ok = g_table && id < METRICS_MAX;
    if (ok)
        g_table->recent[id] += delta;
    pthread_mutex_unlock(&g_lock);
    return ok;
}

int metrics_total(unsigned id, long *value) {
    pthread_mutex_lock(&g_lock);
    int ok = g_table && id < METRICS_MAX;
    if (ok)
        *value = g_table->total[id];
    pthread_mutex_unlock(&g_lock);
    return ok;
}

int metrics_shutdown(void) {
    if (!g_table)
        return 0;
    pthread_mutex_lock(&g_lock);
    g_active = 0;
    free(g_table);
    g_table = NULL;
    pthread_mutex_unlock(&g_lock);
    pthread_join(g_roller, NULL);
    return 1;
}
