// `sort` is too long to run, and no guess of what it writes passes the check in `encode`.
#include <pthread.h>
#include <stdlib.h>
struct block { unsigned key[64], first, sum; };
static void sort(struct block *block)
{
    for (unsigned i = 0; i < 4000000; i++)
        block->key[i % 64] = block->key[(i + 1) % 64] * 31 + i;
    block->first = block->key[0];
    block->sum = block->first * block->first * 2654435761u + 12345;
}
static unsigned encode(struct block *block)
{
    sort(block);
    if (block->sum - block->first * block->first * 2654435761u != 12345)
        abort();
    return block->first;
}
static void *worker(void *arg)
{
    struct block block = {0};
    unsigned code = encode(&block);
    *(unsigned *)arg = code;
    return 0;
}
int main(void)
{
    pthread_t thread;
    unsigned *result = malloc(sizeof *result);
    pthread_create(&thread, 0, worker, result);
    pthread_join(thread, 0);
    free(result);
}
