// Sizes a worker group from the processor count and converts durations with div.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static const int seconds[] = {59, 60, 135, 3600};
static div_t clock_face[4];
static atomic_int next;

static void *convert(void *arg) {
    int i;
    while ((i = atomic_fetch_add_explicit(&next, 1, memory_order_relaxed)) < 4)
        clock_face[i] = div(seconds[i], 60);
    return arg;
}

int main(void) {
    long wanted = sysconf(_SC_NPROCESSORS_ONLN);
    if (wanted < 1) wanted = 1;
    if (wanted > 3) wanted = 3;
    pthread_t t[3];
    int started = 0;
    while (started < wanted && pthread_create(&t[started], NULL, convert, NULL) == 0) started++;
    if (started == 0) convert(NULL);
    while (started > 0) pthread_join(t[--started], NULL);
    for (int i = 0; i < 4; i++) assert(clock_face[i].quot * 60 + clock_face[i].rem == seconds[i]);
    return 0;
}
