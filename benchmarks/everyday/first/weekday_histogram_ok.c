// Counts the weekdays and months of the coming days, using gmtime_r in two threads.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

static const char *const names[7] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
static atomic_int weekdays[7], months[12];

static void *count(void *arg) {
    time_t when = *(time_t *)arg;
    for (int day = 0; day < 3; day++, when += 86400) {
        struct tm parts;
        char date[16];
        if (!gmtime_r(&when, &parts)) break;
        weekdays[parts.tm_wday]++;
        months[parts.tm_mon]++;
        size_t length = strftime(date, sizeof date, "%Y-%m-%d", &parts);
        date[length] = '\0';
        printf("%s %s\n", names[parts.tm_wday], date);
    }
    return NULL;
}

int main(void) {
    time_t now = time(NULL);
    if (now < 0 || now > 100000000000) return 1;
    time_t later = now + 30 * 86400;
    pthread_t t;
    pthread_create(&t, NULL, count, &later);
    count(&now);
    pthread_join(t, NULL);
    printf("%d Sundays, %d days in January\n", weekdays[0], months[0]);
    return 0;
}
