// The worker is done with the download before it wakes the loop, whose callback frees it.
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

struct download {
    int bytes;
};

static uv_async_t wakeup;
static uv_thread_t worker;

static void fetch(void *arg) {
    struct download *download = arg;
    download->bytes = 4096;
    printf("fetched %d bytes\n", download->bytes);
    uv_async_send(&wakeup);
}

static void on_done(uv_async_t *handle) {
    free(handle->data);
    uv_close((uv_handle_t *)handle, NULL);
}

int main(void) {
    uv_loop_t *loop = uv_default_loop();
    struct download *download = calloc(1, sizeof *download);
    if (!download)
        return 1;
    uv_async_init(loop, &wakeup, on_done);
    wakeup.data = download;
    uv_thread_create(&worker, fetch, download);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_thread_join(&worker);
    return uv_loop_close(loop);
}
