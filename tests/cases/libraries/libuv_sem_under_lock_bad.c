// Main waits for the semaphore while it holds the mutex that the poster needs.
#include <stdio.h>
#include <uv.h>

static uv_mutex_t mutex;
static uv_sem_t loaded;
static int records;

static void load(void *arg) {
    uv_mutex_lock(&mutex); // expect: deadlock
    records = 12;
    uv_mutex_unlock(&mutex);
    uv_sem_post(&loaded);
}

int main(void) {
    uv_thread_t loader;
    uv_mutex_init(&mutex);
    uv_sem_init(&loaded, 0);
    uv_thread_create(&loader, load, NULL);
    uv_mutex_lock(&mutex);
    uv_sem_wait(&loaded); // expect: deadlock
    printf("%d records\n", records);
    uv_mutex_unlock(&mutex);
    uv_thread_join(&loader);
    uv_sem_destroy(&loaded);
    uv_mutex_destroy(&mutex);
    return 0;
}
