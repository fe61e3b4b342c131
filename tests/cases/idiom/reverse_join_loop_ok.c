// Spell checkers are joined from last to first before their dictionary is freed, by a loop that may stop short of the first.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECKERS 4

struct dictionary {
    int words;
};

static void *checker(void *arg)
{
    const struct dictionary *dict = arg;

    printf("checking against %d words\n", dict->words);
    return NULL;
}

int main(void)
{
    pthread_t tids[CHECKERS];
    struct dictionary *dict = malloc(sizeof *dict);

    if (!dict)
        abort();
    dict->words = 5000;
    for (int i = 0; i < CHECKERS; i++)
        if (pthread_create(&tids[i], NULL, checker, dict) != 0)
            abort();
    for (int i = CHECKERS - 1; i >= 0; i--)
        pthread_join(tids[i], NULL);
    free(dict);
    return 0;
}
