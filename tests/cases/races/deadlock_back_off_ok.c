// The thread that takes the locks in the other order only tries the second.
#include <pthread.h>

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER, entry = PTHREAD_MUTEX_INITIALIZER;

static void *evict(void *unused) {
    pthread_mutex_lock(&entry);
    if (pthread_mutex_trylock(&cache) == 0) pthread_mutex_unlock(&cache);
    pthread_mutex_unlock(&entry);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, evict, NULL);
    pthread_mutex_lock(&cache);
    pthread_mutex_lock(&entry);
    pthread_mutex_unlock(&entry);
    pthread_mutex_unlock(&cache);
    return pthread_join(thread, NULL);
}
