// The theme is checked and used under separate holds of the lock, and can be cleared in between.
#include <glib.h>

typedef struct {
    int font_size;
} Theme;

static GRWLock lock;
static Theme *theme;

static gpointer unload(gpointer unused) {
    g_rw_lock_writer_lock(&lock);
    g_free(theme);
    theme = NULL;
    g_rw_lock_writer_unlock(&lock);
    return NULL;
}

static gboolean has_theme(void) {
    g_rw_lock_reader_lock(&lock);
    gboolean loaded = theme != NULL;
    g_rw_lock_reader_unlock(&lock);
    return loaded;
}

int main(void) {
    theme = g_new0(Theme, 1);
    GThread *thread = g_thread_new("unload", unload, NULL);
    if (has_theme()) {
        g_rw_lock_reader_lock(&lock);
        g_print("%d\n", theme->font_size); // expect: null-dereference
        g_rw_lock_reader_unlock(&lock);
    }
    g_thread_join(thread);
    return 0;
}
