// Every way out of a function gives up its lock.
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int watchers = 8;

static int add_watcher(void) {
    pthread_mutex_lock(&lock);
    if (watchers >= 8) {
        pthread_mutex_unlock(&lock);
        return -1;
    }
    watchers++;
    pthread_mutex_unlock(&lock);
    return 0;
}

static void *serve(void *unused) {
    add_watcher();
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, serve, NULL);
    pthread_mutex_lock(&lock);
    watchers--;
    pthread_mutex_unlock(&lock);
    return pthread_join(thread, NULL);
}
