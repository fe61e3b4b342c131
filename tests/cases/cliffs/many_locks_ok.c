// The free pages of a pool are kept locked, so `main` holds thousands of locks at once.
#include <pthread.h>
enum { PAGES = 3000 };
static pthread_mutex_t pages[PAGES], lock = PTHREAD_MUTEX_INITIALIZER;
static int count;
static void *worker(void *arg)
{
    pthread_mutex_lock(&lock);
    count++;
    pthread_mutex_unlock(&lock);
    return arg;
}
int main(void)
{
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    for (int i = 0; i < PAGES; i++) {
        pthread_mutex_init(&pages[i], 0);
        pthread_mutex_lock(&pages[i]);
    }
    pthread_mutex_lock(&lock);
    count++;
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < PAGES; i++)
        pthread_mutex_unlock(&pages[i]);
    return pthread_join(thread, 0);
}
