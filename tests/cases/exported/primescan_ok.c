// A one-shot search for a divisor of a number that splits the candidates over threads and joins them.
#include <pthread.h>
#include <stdint.h>

#define LANES 3

struct lane {
    uint32_t n;
    uint32_t first;
    uint32_t found;
};

static uint32_t scan(uint32_t n, uint32_t first) {
    for (uint64_t d = first; d * d <= n; d += LANES)
        if (n % d == 0)
            return (uint32_t)d;
    return 0;
}

static void *lane_main(void *arg) {
    struct lane *l = arg;
    uint32_t d = scan(l->n, l->first);
    l->found = d;
    return NULL;
}

/* Returns a proper divisor of n, or 0 if there is none. */
uint32_t primescan_divisor(uint32_t n) {
    struct lane lanes[LANES];
    pthread_t tids[LANES];
    int spawned[LANES];
    uint32_t result = 0;

    for (int i = 0; i < LANES; i++) {
        lanes[i] = (struct lane){ .n = n, .first = 2u + i };
        spawned[i] = pthread_create(&tids[i], NULL, lane_main, &lanes[i]) == 0;
        if (!spawned[i])
            lanes[i].found = scan(n, 2u + i);
    }
    for (int i = 0; i < LANES; i++) {
        if (spawned[i])
            pthread_join(tids[i], NULL);
        if (lanes[i].found && !result)
            result = lanes[i].found;
    }
    return result;
}

int primescan_is_prime(uint32_t n) {
    return n >= 2 && primescan_divisor(n) == 0;
}
