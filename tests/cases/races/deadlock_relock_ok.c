// A function that holds a recursive mutex calls another that locks it.
#include <pthread.h>

static pthread_mutex_t lock;
static int lines;

static void flush(void) {
    pthread_mutex_lock(&lock);
    lines = 0;
    pthread_mutex_unlock(&lock);
}

static void *append(void *unused) {
    pthread_mutex_lock(&lock);
    if (++lines == 2) flush();
    pthread_mutex_unlock(&lock);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&lock, &attributes);
    pthread_create(&thread, NULL, append, NULL);
    append(NULL);
    return pthread_join(thread, NULL);
}
