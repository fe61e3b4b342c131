// A thread waits for a condition, and still holds an outer lock that the signalling thread needs.
#include <pthread.h>

static pthread_mutex_t session = PTHREAD_MUTEX_INITIALIZER, inbox = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
static int replies, requests;

static void *reply(void *unused) {
    pthread_mutex_lock(&session); // expect: deadlock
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
    pthread_mutex_lock(&inbox);
    while (!replies) pthread_cond_wait(&arrived, &inbox); // expect: deadlock
    pthread_mutex_unlock(&inbox);
    pthread_mutex_unlock(&session);
    return pthread_join(thread, NULL);
}
