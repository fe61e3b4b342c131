// Two aligned frames come from an out-parameter allocator, and main frees one while a mixer fills the back frame.
#include <pthread.h>
#include <stdlib.h>

#define SAMPLES 64

static int frame_alloc(float **out)
{
    void *memory;
    int err = posix_memalign(&memory, 64, SAMPLES * sizeof **out);

    if (err != 0)
        return err;
    *out = memory;
    return 0;
}

static void *mixer(void *arg)
{
    float *frame = arg;

    for (int i = 0; i < SAMPLES; i++)
        frame[i] = 0.25f * i;
    return NULL;
}

int main(void)
{
    pthread_t tid;
    float *front, *back;

    if (frame_alloc(&front) != 0 || frame_alloc(&back) != 0)
        abort();
    if (pthread_create(&tid, NULL, mixer, back) != 0)
        abort();
    free(front);
    pthread_join(tid, NULL);
    free(back);
    return 0;
}
