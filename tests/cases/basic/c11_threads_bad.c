// A checksum thread started with thrd_create reads a block that main frees before or after thrd_join.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

struct block {
    unsigned char bytes[32];
};

static int checksum(void *arg)
{
    const struct block *block = arg;
    int sum = 0;

    for (int i = 0; i < 32; i++)
        sum += block->bytes[i]; // expect: use-after-free
    return sum;
}

int main(void)
{
    thrd_t thread;
    int sum = 0;
    struct block *block = malloc(sizeof *block);

    if (!block)
        abort();
    memset(block->bytes, 3, sizeof block->bytes);
    if (thrd_create(&thread, checksum, block) != thrd_success)
        abort();
    free(block);
    thrd_join(thread, &sum);
    printf("checksum %d\n", sum);
    return 0;
}
