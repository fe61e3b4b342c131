// Gives each C11 thread its own scratch buffer, freed when the thread ends.
#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

static tss_t scratch;

static const char *shout(const char *word) {
    char *buffer = tss_get(scratch);
    if (!buffer) {
        buffer = malloc(16);
        if (!buffer || tss_set(scratch, buffer) != thrd_success) abort();
    }
    size_t i = 0;
    for (; word[i] && i < 15; i++) buffer[i] = (char)toupper((unsigned char)word[i]);
    buffer[i] = '\0';
    return buffer;
}

static int speak(void *word) {
    puts(shout(word));
    assert(strcmp(shout("bye"), "BYE") == 0);
    return 0;
}

int main(void) {
    if (tss_create(&scratch, free) != thrd_success) return 1;
    thrd_t a, b;
    if (thrd_create(&a, speak, "hello") != thrd_success) return 1;
    if (thrd_create(&b, speak, "hey") != thrd_success) return 1;
    thrd_join(a, NULL);
    thrd_join(b, NULL);
    tss_delete(scratch);
    return 0;
}
