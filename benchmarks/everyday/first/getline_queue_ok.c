// Reads lines from standard input and hands each buffer to a thread that prints it.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

struct line { char *text; STAILQ_ENTRY(line) link; };
static STAILQ_HEAD(, line) queue = STAILQ_HEAD_INITIALIZER(queue);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int finished;

static void *print_lines(void *unused) {
    for (unsigned long number = 1;; number++) {
        pthread_mutex_lock(&lock);
        while (STAILQ_EMPTY(&queue) && !finished) pthread_cond_wait(&changed, &lock);
        struct line *line = STAILQ_FIRST(&queue);
        if (line) STAILQ_REMOVE_HEAD(&queue, link);
        pthread_mutex_unlock(&lock);
        if (!line) return NULL;
        printf("%4lu %s\n", number, line->text);
        free(line->text);
        free(line);
    }
}

int main(void) {
    pthread_t t;
    pthread_create(&t, NULL, print_lines, NULL);
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length;
    while ((length = getline(&text, &capacity, stdin)) != -1) {
        if (text[length - 1] == '\n') text[length - 1] = '\0';
        struct line *line = malloc(sizeof *line);
        line->text = text;
        text = NULL;
        capacity = 0;
        pthread_mutex_lock(&lock);
        STAILQ_INSERT_TAIL(&queue, line, link);
        pthread_cond_signal(&changed);
        pthread_mutex_unlock(&lock);
    }
    free(text);
    pthread_mutex_lock(&lock);
    finished = 1;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    pthread_join(t, NULL);
    return 0;
}
