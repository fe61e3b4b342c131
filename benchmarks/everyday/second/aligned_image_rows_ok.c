// Inverts the rows of an aligned image on threads made with explicit attributes.
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { STRIDE = 64, WIDTH = 6, ROWS = 2 };

static void *invert(void *arg) {
    uint8_t *row = arg;
    assert((uintptr_t)row % STRIDE == 0);
    for (int x = 0; x < WIDTH; x++) row[x] = (uint8_t)~row[x];
    return NULL;
}

int main(void) {
    void *memory;
    if (posix_memalign(&memory, STRIDE, STRIDE * ROWS)) return 1;
    uint8_t *image = memset(memory, 0x0f, STRIDE * ROWS);
    pthread_attr_t attr;
    if (pthread_attr_init(&attr)) abort();
    pthread_attr_setstacksize(&attr, 2 << 20);
    pthread_t t[ROWS];
    for (int y = 0; y < ROWS; y++)
        if (pthread_create(&t[y], &attr, invert, image + y * STRIDE)) abort();
    pthread_attr_destroy(&attr);
    for (int y = 0; y < ROWS; y++) pthread_join(t[y], NULL);
    assert(image[0] == 0xf0 && image[WIDTH] == 0x0f);
    assert(memcmp(image, image + STRIDE, WIDTH) == 0);
    free(image);
    return 0;
}
