// Reads a width from the environment once and draws rules of that width.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static size_t width = 40;

static void load_width(void) {
    const char *text = getenv("COLUMNS");
    if (!text) return;
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (end != text && *end == '\0' && value >= 10 && value < 120) width = value;
}

static void *rule(void *arg) {
    char line[120];
    pthread_once(&once, load_width);
    memset(line, *(const char *)arg, width);
    line[width] = '\0';
    assert(strlen(line) >= 10);
    puts(line);
    return NULL;
}

int main(void) {
    pthread_t t;
    if (pthread_create(&t, NULL, rule, "=")) return 1;
    rule("-");
    pthread_join(t, NULL);
    return 0;
}
