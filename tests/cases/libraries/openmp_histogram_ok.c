// The bins are incremented atomically.
#include <stdio.h>

#define COUNT 8

static const int grades[COUNT] = {0, 1, 2, 1, 0, 2, 1, 1};

int main(void) {
    int bins[3] = {0};
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < COUNT; i++) {
        int grade = grades[i];
#pragma omp atomic
        bins[grade]++;
    }
    for (int grade = 0; grade < 3; grade++)
        printf("%d: %d\n", grade, bins[grade]);
    return 0;
}
// flags: -fopenmp
