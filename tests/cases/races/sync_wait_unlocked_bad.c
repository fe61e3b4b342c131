// A thread waits for a condition without holding its mutex.
#include <stdatomic.h>
#include <threads.h>

static mtx_t lock;
static cnd_t changed;
static atomic_int is_ready;

static int prepare(void *unused) {
    mtx_lock(&lock);
    is_ready = 1;
    cnd_signal(&changed);
    return mtx_unlock(&lock) + (unused != 0);
}

int main(void) {
    thrd_t thread;
    mtx_init(&lock, mtx_plain);
    cnd_init(&changed);
    thrd_create(&thread, prepare, 0);
    if (!is_ready) {
        cnd_wait(&changed, &lock); // expect: sync-misuse
        mtx_unlock(&lock);
    }
    thrd_join(thread, 0);
}
