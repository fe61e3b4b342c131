// A counting thread returns its summary through pthread_join after cleaning up.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct summary {
    int words;
};

static void *count_words(void *arg)
{
    char *text = arg;
    struct summary *summary = malloc(sizeof *summary);

    if (!summary)
        abort();
    summary->words = 1;
    for (const char *p = text; *p; p++)
        if (*p == ' ')
            summary->words++;
    free(summary);
    return summary;
}

int main(void)
{
    pthread_t tid;
    void *result;
    char *text = strdup("the quick brown fox");

    if (!text)
        abort();
    if (pthread_create(&tid, NULL, count_words, text) != 0)
        abort();
    if (pthread_join(tid, &result) != 0)
        abort();

    struct summary *summary = result;
    printf("%d words\n", summary->words); // expect: use-after-free
    free(summary); // expect: double-free
    return 0;
}
