// The pool is freed without waiting, so a job can read the options after they are freed.
#include <glib.h>

typedef struct {
    int quality;
} Options;

static void encode(gpointer data, gpointer user_data) {
    Options *options = user_data;
    int quality = options->quality; // expect: use-after-free
    g_print("frame %d at quality %d\n", GPOINTER_TO_INT(data), quality);
}

int main(void) {
    Options *options = g_new0(Options, 1);
    options->quality = 80;
    GThreadPool *pool = g_thread_pool_new(encode, options, 2, FALSE, NULL);
    for (int frame = 1; frame <= 3; frame++)
        g_thread_pool_push(pool, GINT_TO_POINTER(frame), NULL);
    g_thread_pool_free(pool, FALSE, FALSE);
    g_free(options);
    return 0;
}
