// The pool is a library's, and only its header is at hand. pool.toml says what its functions do.
#include <stdlib.h>

struct pool *pool_new(int threads);
int pool_submit(struct pool *pool, void (*task)(void *), void *argument);
void pool_wait(struct pool *pool);

static long total;

static void add_up(void *argument) {
    int *numbers = argument;
    for (int i = 0; i < 2; i++)
        total += numbers[i];
}

int main(void) {
    struct pool *pool = pool_new(4);
    int *numbers = calloc(2, sizeof *numbers);
    if (pool_submit(pool, add_up, numbers) != 0) return 1;
    free(numbers);
    pool_wait(pool);
    return total != 0;
}
