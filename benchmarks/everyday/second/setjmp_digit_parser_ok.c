// Each thread bails out of a failed parse through its own jump buffer.
#include <assert.h>
#include <ctype.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>

static _Thread_local jmp_buf on_error;

static int digit_sum(const char *text) {
    int sum = 0;
    for (; *text; text++) {
        if (!isdigit((unsigned char)*text)) longjmp(on_error, 1);
        sum += *text - '0';
    }
    return sum;
}

static void *parse(void *text) {
    if (setjmp(on_error)) return (void *)(intptr_t)-1;
    return (void *)(intptr_t)digit_sum(text);
}

int main(void) {
    pthread_t a, b;
    if (pthread_create(&a, NULL, parse, "1234")) return 1;
    if (pthread_create(&b, NULL, parse, "12x4")) return 1;
    void *good, *bad;
    pthread_join(a, &good);
    pthread_join(b, &bad);
    assert((intptr_t)good == 10 && (intptr_t)bad == -1);
    return 0;
}
