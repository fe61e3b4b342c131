// Two threads write whole rows to one memory stream, and main prints the result.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *report;
static int rows;

static void *add_row(void *name) {
    flockfile(report);
    fprintf(report, "%d. ", ++rows);
    fputs(name, report);
    putc_unlocked('\n', report);
    funlockfile(report);
    return NULL;
}

int main(void) {
    char *text = NULL;
    size_t size = 0;
    report = open_memstream(&text, &size);
    if (!report) return 1;
    pthread_t a, b;
    pthread_create(&a, NULL, add_row, "disk");
    pthread_create(&b, NULL, add_row, "network");
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    if (fclose(report) != 0) return 1;
    assert(rows == 2);
    assert(text[size] == '\0');
    fwrite(text, 1, size, stdout);
    free(text);
    return 0;
}
