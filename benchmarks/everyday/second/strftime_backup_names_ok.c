// Builds dated backup file names on separate threads.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct backup {
    time_t when;
    char name[40];
    size_t length;
};

static void *name_backup(void *arg) {
    struct backup *b = arg;
    struct tm parts;
    if (!localtime_r(&b->when, &parts)) return NULL;
    assert(parts.tm_mon >= 0 && parts.tm_mon < 12);
    b->length = strftime(b->name, sizeof b->name, "backup-%Y%m%d.tar", &parts);
    assert(b->length < sizeof b->name);
    return NULL;
}

int main(void) {
    tzset();
    struct backup backups[2] = {{.when = 1000000000}, {.when = time(NULL)}};
    pthread_t t[2];
    for (int i = 0; i < 2; i++)
        if (pthread_create(&t[i], NULL, name_backup, &backups[i])) abort();
    for (int i = 0; i < 2; i++) {
        pthread_join(t[i], NULL);
        if (backups[i].length) puts(backups[i].name);
    }
    return 0;
}
