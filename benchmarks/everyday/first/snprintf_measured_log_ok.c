// Two threads format messages of measured length and add them to a shared list.
#include <assert.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct entry { struct entry *next; char text[]; };
static struct entry *head;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void log_line(const char *format, ...) {
    va_list first, second;
    va_start(first, format);
    va_copy(second, first);
    int length = vsnprintf(NULL, 0, format, first);
    if (length >= 0) {
        struct entry *e = malloc(sizeof *e + (size_t)length + 2);
        int written = vsnprintf(e->text, (size_t)length + 1, format, second);
        assert(written == length);
        e->text[written] = '\n';
        e->text[written + 1] = '\0';
        pthread_mutex_lock(&lock);
        e->next = head;
        head = e;
        pthread_mutex_unlock(&lock);
    }
    va_end(second);
    va_end(first);
}

static void *work(void *name) {
    for (int step = 1; step <= 2; step++) log_line("%-8s step %03d", (char *)name, step);
    return NULL;
}

int main(void) {
    pthread_t a, b;
    pthread_create(&a, NULL, work, "fetch");
    pthread_create(&b, NULL, work, "decompress");
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    while (head) {
        struct entry *next = head->next;
        fputs(head->text, stdout);
        free(head);
        head = next;
    }
    return 0;
}
