// A document with a mutex-protected reference count is read by a printer before or after it drops its reference.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct document {
    pthread_mutex_t lock;
    int refs;
    int pages;
};

static struct document *document_get(struct document *doc)
{
    pthread_mutex_lock(&doc->lock);
    doc->refs++;
    pthread_mutex_unlock(&doc->lock);
    return doc;
}

static void document_put(struct document *doc)
{
    pthread_mutex_lock(&doc->lock);
    int left = --doc->refs;
    pthread_mutex_unlock(&doc->lock);
    if (left == 0) {
        pthread_mutex_destroy(&doc->lock);
        free(doc);
    }
}

static void *printer(void *arg)
{
    struct document *doc = arg;

    printf("printed %d pages\n", doc->pages);
    document_put(doc);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct document *doc = malloc(sizeof *doc);

    if (!doc || pthread_mutex_init(&doc->lock, NULL) != 0)
        abort();
    doc->refs = 1;
    doc->pages = 12;
    if (pthread_create(&tid, NULL, printer, document_get(doc)) != 0)
        abort();
    document_put(doc);
    pthread_join(tid, NULL);
    return 0;
}
