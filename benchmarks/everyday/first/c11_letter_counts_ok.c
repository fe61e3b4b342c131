// Counts the letters of two texts with C11 threads and merges the counts under a mutex.
#include <ctype.h>
#include <stdio.h>
#include <threads.h>

static mtx_t lock;
static unsigned totals[26];

static int count_letters(void *arg) {
    unsigned counts[26] = {0};
    int any = 0;
    for (const unsigned char *p = arg; *p; p++) {
        // The program stays in the "C" locale, which has only the 26 letters.
        if (!isalpha(*p)) continue;
        counts[tolower(*p) - 'a']++;
        any = 1;
    }
    mtx_lock(&lock);
    for (int i = 0; i < 26; i++) totals[i] += counts[i];
    mtx_unlock(&lock);
    return any;
}

int main(int argc, char **argv) {
    if (mtx_init(&lock, mtx_plain) != thrd_success) return 1;
    thrd_t t;
    if (thrd_create(&t, count_letters, argc > 1 ? argv[1] : "Hello, World") != thrd_success) return 1;
    count_letters("Zebra 42");
    int any;
    thrd_join(t, &any);
    mtx_destroy(&lock);
    printf("%u times e; the first text has %s\n", totals['e' - 'a'], any ? "letters" : "none");
    return 0;
}
