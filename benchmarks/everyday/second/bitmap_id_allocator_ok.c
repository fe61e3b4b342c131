// Hands out small identifiers from an atomic bitmap using count-trailing-zeros.
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

static atomic_uint used;
static int uses[32];

static int take_id(void) {
    unsigned seen = atomic_load(&used);
    for (;;) {
        if (seen == ~0u) return -1;
        int id = __builtin_ctz(~seen);
        if (atomic_compare_exchange_weak(&used, &seen, seen | 1u << id)) return id;
    }
}

static void *client(void *arg) {
    for (int i = 0; i < 2; i++) {
        int id = take_id();
        assert(id == 0 || id == 1);
        uses[id]++;
        atomic_fetch_and(&used, ~(1u << id));
    }
    return arg;
}

int main(void) {
    pthread_t t;
    if (pthread_create(&t, NULL, client, NULL)) return 1;
    client(NULL);
    pthread_join(t, NULL);
    assert(uses[0] + uses[1] == 4);
    assert(__builtin_popcount(atomic_load(&used)) == 0);
    return 0;
}
