// The buffer is freed while a task may still read it.
#include <stdio.h>
#include <stdlib.h>

static void process(int count) {
    int *samples = calloc(count, sizeof *samples);
    if (!samples)
        return;
    for (int i = 0; i < count; i++) {
        samples[i] = i * i;
#pragma omp task firstprivate(i, samples)
        printf("%d\n", samples[i]); // expect: use-after-free
    }
    free(samples);
}

int main(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    process(3);
    return 0;
}
// flags: -fopenmp
