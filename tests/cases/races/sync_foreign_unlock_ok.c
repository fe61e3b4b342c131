// The thread that locked the mutex unlocks it.
#include <pthread.h>

static pthread_mutex_t busy = PTHREAD_MUTEX_INITIALIZER;

static void *finish(void *unused) {
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_mutex_lock(&busy);
    pthread_create(&thread, NULL, finish, NULL);
    pthread_join(thread, NULL);
    pthread_mutex_unlock(&busy);
}
