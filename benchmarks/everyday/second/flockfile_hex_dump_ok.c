// Prints hex dumps from two threads, keeping each line whole with flockfile.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>

static int lines;

static void *dump(void *arg) {
    static const char digits[] = "0123456789abcdef";
    const unsigned char *p = arg;
    flockfile(stdout);
    printf("%d:", ++lines);
    for (; *p; p++) {
        putc_unlocked(' ', stdout);
        putc_unlocked(digits[*p >> 4], stdout);
        putc_unlocked(digits[*p & 15], stdout);
    }
    putc_unlocked('\n', stdout);
    funlockfile(stdout);
    return NULL;
}

int main(void) {
    pthread_t a, b;
    if (pthread_create(&a, NULL, dump, "abc")) return 1;
    pthread_join(a, NULL);
    if (pthread_create(&b, NULL, dump, "xyz")) return 1;
    flockfile(stdout);
    fputs("-- ", stdout);
    puts("dump in progress");
    funlockfile(stdout);
    pthread_join(b, NULL);
    assert(lines == 2);
    return 0;
}
