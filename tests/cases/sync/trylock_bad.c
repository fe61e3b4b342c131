// An evictor frees a cached page depending on the result of pthread_mutex_trylock.
#include <pthread.h>
#include <stdlib.h>

struct page {
    int hits;
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct page *cached;

static void *evictor(void *arg)
{
    (void)arg;
    int busy = pthread_mutex_trylock(&cache_lock);
    free(cached);
    cached = NULL;
    if (!busy)
        pthread_mutex_unlock(&cache_lock);
    return NULL;
}

int main(void)
{
    pthread_t tid;

    cached = calloc(1, sizeof *cached);
    if (!cached)
        abort();
    if (pthread_create(&tid, NULL, evictor, NULL) != 0)
        abort();

    pthread_mutex_lock(&cache_lock);
    struct page *page = cached;
    if (page)
        page->hits++; // expect: use-after-free
    pthread_mutex_unlock(&cache_lock);

    pthread_join(tid, NULL);
    free(cached);
    return 0;
}
