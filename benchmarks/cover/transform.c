// A fixed number of barriers: the Walsh-Hadamard transform of a square, by rows, a transposition and rows again.
// With CHECK, it is made twice, which gives the square back.
// Usage: transform THREADS LOG_SIDE CHECK SEED

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_THREADS 8

static pthread_barrier_t barrier;
static unsigned long *square, *turned;
static int threads, side, checks;

static void transform_rows(unsigned long *rows, int first, int end) {
    for (unsigned long *row = rows + (long)first * side; row < rows + (long)end * side; row += side)
        for (int half = 1; half < side; half *= 2)
            for (int start = 0; start < side; start += 2 * half)
                for (int i = start; i < start + half; i++) {
                    unsigned long a = row[i], b = row[i + half];
                    row[i] = a + b;
                    row[i + half] = a - b;
                }
}

static void transform(unsigned long *from, unsigned long *to, int first, int end) {
    transform_rows(from, first, end);
    pthread_barrier_wait(&barrier);
    for (long row = first; row < end; row++)
        for (long column = 0; column < side; column++) to[row * side + column] = from[column * side + row];
    transform_rows(to, first, end);
    pthread_barrier_wait(&barrier);
}

static void *work(void *argument) {
    long id = (long)argument;
    int first = side * id / threads, end = side * (id + 1) / threads;
    transform(square, turned, first, end);
    if (checks) transform(turned, square, first, end);
    return NULL;
}

int main(int argc, char **argv) {
    threads = argc > 1 ? atoi(argv[1]) : 2;
    int log_side = argc > 2 ? atoi(argv[2]) : 2;
    checks = argc > 3 && atoi(argv[3]);
    if (threads < 1 || threads > MOST_THREADS || log_side < 0 || log_side > 14) return 2;
    side = 1 << log_side;
    square = malloc(sizeof *square * side * side);
    turned = malloc(sizeof *turned * side * side);
    unsigned long state = argc > 4 ? atoi(argv[4]) : 1;
    for (long i = 0; i < (long)side * side; i++) square[i] = (state = state * 48271 + 11) >> 20 & 0xff;

    pthread_t handles[MOST_THREADS];
    pthread_barrier_init(&barrier, NULL, threads);
    for (long id = 1; id < threads; id++) pthread_create(&handles[id], NULL, work, (void *)id);
    work(NULL);
    for (int id = 1; id < threads; id++) pthread_join(handles[id], NULL);

    unsigned long hash = 0, *result = checks ? square : turned;
    for (long i = 0; i < (long)side * side; i++) hash = hash * 31 + result[i];
    printf("%lu\n", hash);
    return 0;
}
