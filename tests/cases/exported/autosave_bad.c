// A background saver that hands the latest draft of a text to a callback, dropping superseded drafts.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef void (*autosave_cb)(const char *text, void *ctx);

struct autosave {
    pthread_mutex_t m;
    pthread_cond_t changed;
    pthread_t tid;
    char *draft;
    int dirty, done;
    autosave_cb save;
    void *ctx;
};
typedef struct autosave *autosave_handle;

static char *take_draft(struct autosave *a) {
    char *text = a->draft;
    a->dirty = 0;
    return text;
}

static void *saver(void *arg) {
    struct autosave *a = arg;
    for (;;) {
        pthread_mutex_lock(&a->m);
        while (!a->dirty && !a->done)
            pthread_cond_wait(&a->changed, &a->m);
        char *text = a->done ? NULL : take_draft(a);
        pthread_mutex_unlock(&a->m);
        if (!text)
            return NULL;
        if (a->save)
            a->save(text, a->ctx); // expect: use-after-free
        free(text); // expect: double-free
    }
}

/* Returns 0 or a negative errno value. */
int autosave_begin(autosave_handle *out, autosave_cb save, void *ctx) {
    struct autosave *a = calloc(1, sizeof *a);
    if (!a)
        return -ENOMEM;
    a->save = save;
    a->ctx = ctx;
    pthread_mutex_init(&a->m, NULL);
    pthread_cond_init(&a->changed, NULL);
    int rc = pthread_create(&a->tid, NULL, saver, a);
    if (rc) {
        pthread_cond_destroy(&a->changed);
        pthread_mutex_destroy(&a->m);
        free(a);
        return -rc;
    }
    *out = a;
    return 0;
}

/* Thread-safe. The text is copied. */
int autosave_update(autosave_handle a, const char *text) {
    char *copy = strdup(text);
    if (!copy)
        return -ENOMEM;
    pthread_mutex_lock(&a->m);
    free(a->draft); // expect: double-free
    a->draft = copy;
    a->dirty = 1;
    pthread_cond_signal(&a->changed);
    pthread_mutex_unlock(&a->m);
    return 0;
}

/* Discards any unsaved draft and invalidates the handle. */
void autosave_end(autosave_handle a) {
    pthread_mutex_lock(&a->m);
    a->done = 1;
    pthread_cond_signal(&a->changed);
    pthread_mutex_unlock(&a->m);
    pthread_join(a->tid, NULL);
    free(a->draft); // expect: double-free
    pthread_cond_destroy(&a->changed);
    pthread_mutex_destroy(&a->m);
    free(a);
}
