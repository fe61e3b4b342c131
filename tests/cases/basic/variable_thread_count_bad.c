// As many scanners as the command line asks for share a pattern that is freed after the loop that joins them.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct pattern {
    int min_length;
};

static void *scanner(void *arg)
{
    const struct pattern *pattern = arg;

    printf("scanning for runs of %d\n", pattern->min_length); // expect: use-after-free
    return NULL;
}

int main(int argc, char **argv)
{
    int count = argc > 1 ? atoi(argv[1]) : 4;

    if (count < 1 || count > 64)
        return 2;

    pthread_t *threads = malloc(count * sizeof *threads);
    struct pattern *pattern = malloc(sizeof *pattern);
    if (!threads || !pattern)
        abort();
    pattern->min_length = 8;

    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, scanner, pattern) != 0)
            abort();
    for (int i = 0; i < count - 1; i++)
        pthread_join(threads[i], NULL);
    free(pattern);
    free(threads);
    return 0;
}
