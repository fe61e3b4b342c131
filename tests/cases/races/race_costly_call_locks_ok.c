// A call that is too long to run returns with the lock held.
#include <pthread.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int done;
#define TEN(x) x x x x x x x x x x
static unsigned mix(unsigned x) { TEN(x = x * 31 + 7;) return x; }
static unsigned mix_more(unsigned x) { TEN(TEN(x = mix(x);)) return x; }
static unsigned resume(unsigned x)
{
    TEN(TEN(x = mix_more(x);))
    pthread_mutex_lock(&lock);
    return x;
}
static void *worker(void *arg)
{
    for (int i = 0; i < 3; i++) {
        resume(i);
        done++;
        pthread_mutex_unlock(&lock);
    }
    return arg;
}
int main(void)
{
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    worker(0);
    return pthread_join(thread, 0);
}
