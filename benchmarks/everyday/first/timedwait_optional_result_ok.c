// Waits a short time for a lookup; whichever side finishes last frees the request.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct request { char *answer; int abandoned; };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;

static void *look_up(void *arg) {
    struct request *r = arg;
    pthread_mutex_lock(&lock);
    if (r->abandoned) {
        free(r);
    } else {
        r->answer = strdup("forty-two");
        pthread_cond_signal(&answered);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    struct timespec deadline;
    if (clock_gettime(CLOCK_REALTIME, &deadline) != 0) return 1;
    deadline.tv_nsec += 20000000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    struct request *r = calloc(1, sizeof *r);
    pthread_t t;
    pthread_create(&t, NULL, look_up, r);
    pthread_mutex_lock(&lock);
    int status = 0;
    while (!r->answer && status == 0) status = pthread_cond_timedwait(&answered, &lock, &deadline);
    char *answer = r->answer;
    if (answer) free(r);
    else r->abandoned = 1;
    pthread_mutex_unlock(&lock);
    puts(answer ? answer : "timed out");
    free(answer);
    pthread_join(t, NULL);
    return 0;
}
