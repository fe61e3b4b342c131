// A housekeeping thread ticks until its wake-up pipe is closed.
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static int wake[2];
static unsigned long ticks;

static void *housekeeping(void *arg) {
    struct pollfd watch = {.fd = wake[0], .events = POLLIN};
    for (;;) {
        int ready = poll(&watch, 1, 20);
        if (ready > 0) break;
        if (ready < 0 && errno != EINTR) break;
        ticks++;
    }
    return arg;
}

int main(void) {
    if (pipe(wake)) return 1;
    pthread_t t;
    if (pthread_create(&t, NULL, housekeeping, NULL)) return 1;
    close(wake[1]);
    pthread_join(t, NULL);
    close(wake[0]);
    printf("%lu ticks\n", ticks);
    return 0;
}
