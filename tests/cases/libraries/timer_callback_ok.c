// Main waits for the callback of the one-shot timer before it frees the lease.
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct lease {
    int id;
};

static sem_t fired;

static void expire(union sigval value) {
    struct lease *lease = value.sival_ptr;
    printf("lease %d expired\n", lease->id);
    sem_post(&fired);
}

int main(void) {
    struct lease *lease = malloc(sizeof *lease);
    if (!lease)
        return 1;
    lease->id = 4;
    sem_init(&fired, 0, 0);
    struct sigevent event = {0};
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_notify_function = expire;
    event.sigev_value.sival_ptr = lease;
    struct itimerspec once = {.it_value = {.tv_nsec = 1000000}};
    timer_t timer;
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
        return 1;
    if (timer_settime(timer, 0, &once, NULL) != 0)
        return 1;
    while (sem_wait(&fired) != 0)
        continue;
    timer_delete(timer);
    free(lease);
    return 0;
}
