// A message is the producer's until it is in the queue, and the consumer's once it is out.
#include <pthread.h>
#include <stdlib.h>

struct message { struct message *next; int length; };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_any = PTHREAD_COND_INITIALIZER;
static struct message *queue;

static void post(struct message *message) {
    pthread_mutex_lock(&lock);
    message->next = queue;
    queue = message;
    pthread_cond_signal(&has_any);
    pthread_mutex_unlock(&lock);
}

static void *consume(void *unused) {
    for (int i = 0; i < 2; i++) {
        pthread_mutex_lock(&lock);
        while (!queue) pthread_cond_wait(&has_any, &lock);
        struct message *message = queue;
        queue = message->next;
        pthread_mutex_unlock(&lock);
        message->length *= 2;
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, consume, NULL);
    for (int i = 0; i < 2; i++) {
        struct message *message = calloc(1, sizeof *message);
        message->length = i;
        post(message);
    }
    return pthread_join(thread, NULL);
}
