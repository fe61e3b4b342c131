// Two threads wait for the start, but only one of them is woken.
#include <glib.h>

static GMutex mutex;
static GCond cond;
static gboolean started;

static gpointer run(gpointer name) {
    g_mutex_lock(&mutex);
    while (!started)
        g_cond_wait(&cond, &mutex); // expect: deadlock
    g_mutex_unlock(&mutex);
    g_print("%s runs\n", (char *)name);
    return NULL;
}

int main(void) {
    GThread *audio = g_thread_new("audio", run, "audio");
    GThread *video = g_thread_new("video", run, "video");
    g_mutex_lock(&mutex);
    started = TRUE;
    g_cond_signal(&cond);
    g_mutex_unlock(&mutex);
    g_thread_join(audio); // expect: deadlock
    g_thread_join(video); // expect: deadlock
    return 0;
}
