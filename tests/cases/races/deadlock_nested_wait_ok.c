// A thread gives up the outer lock before it waits for a condition.
#include <pthread.h>

static pthread_mutex_t session = PTHREAD_MUTEX_INITIALIZER, inbox = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
static int replies, requests;

static void *reply(void *unused) {
    pthread_mutex_lock(&session);
    requests--;
    pthread_mutex_unlock(&session);
    pthread_mutex_lock(&inbox);
    replies++;
    pthread_cond_signal(&arrived);
    pthread_mutex_unlock(&inbox);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, reply, NULL);
    pthread_mutex_lock(&session);
    requests++;
    pthread_mutex_unlock(&session);
    pthread_mutex_lock(&inbox);
    while (!replies) pthread_cond_wait(&arrived, &inbox);
    pthread_mutex_unlock(&inbox);
    return pthread_join(thread, NULL);
}
