// Workers grow their own lists of primes and return them through join.
#include <assert.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct primes { int *values; size_t count; };

static void *find(void *arg) {
    int from = (int)(intptr_t)arg;
    struct primes *out = calloc(1, sizeof *out);
    if (!out) abort();
    for (int n = from; n < from + 8; n++) {
        bool prime = true;
        for (int d = 2; d * d <= n; d++)
            if (n % d == 0) prime = false;
        if (!prime) continue;
        int *grown = realloc(out->values, (out->count + 1) * sizeof *grown);
        if (!grown) abort();
        out->values = grown;
        out->values[out->count++] = n;
    }
    pthread_exit(out);
}

int main(void) {
    pthread_t t[2];
    for (intptr_t i = 0; i < 2; i++)
        if (pthread_create(&t[i], NULL, find, (void *)(2 + 8 * i))) return 1;
    for (int i = 0; i < 2; i++) {
        void *result;
        pthread_join(t[i], &result);
        struct primes *p = result;
        assert(p->count == (i ? 3u : 4u) && p->values[0] == (i ? 11 : 2));
        free(p->values);
        free(p);
    }
    return 0;
}
