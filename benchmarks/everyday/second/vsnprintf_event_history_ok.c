// Keeps the most recent formatted events in a fixed history.
#include <assert.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char history[3][24];
static unsigned events;

static void note(const char *format, ...) {
    char line[24] = "";
    va_list args;
    va_start(args, format);
    int n = vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (n < 0) strcpy(line, "?");
    pthread_mutex_lock(&lock);
    strcpy(history[events++ % 3], line);
    pthread_mutex_unlock(&lock);
}

static void *job(void *name) {
    note("%s started", (char *)name);
    note("%s finished with status %d", (char *)name, 0);
    return NULL;
}

int main(void) {
    pthread_t t;
    if (pthread_create(&t, NULL, job, "indexer")) return 1;
    job("mailer");
    pthread_join(t, NULL);
    assert(events == 4);
    for (int i = 0; i < 3; i++) puts(history[i]);
    return 0;
}
