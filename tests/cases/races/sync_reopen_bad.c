// Opening a pool again initialises its locks again.
#include <pthread.h>

static pthread_mutex_t stripes[64];

static void *touch(void *unused) {
    for (int i = 0; i < 64; i++) pthread_mutex_lock(&stripes[i]);
    for (int i = 63; i >= 0; i--) pthread_mutex_unlock(&stripes[i]);
    return unused;
}

static void run_pool(void) {
    pthread_t thread;
    for (int i = 0; i < 64; i++) pthread_mutex_init(&stripes[i], NULL); // expect: sync-misuse
    pthread_create(&thread, NULL, touch, NULL);
    pthread_join(thread, NULL);
}

int main(void) {
    run_pool();
    run_pool();
}
