// A number of barriers that depends on the input: LU factorisation, with a barrier for each column.
// Usage: factor SIDE SEED

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 4

struct worker {
    pthread_t handle;
    int id, side;
    double *matrix;
    pthread_barrier_t *barrier;
};

static void eliminate(double *row, const double *pivot, int column, int side) {
    double factor = row[column] /= pivot[column];
    for (int i = column + 1; i < side; i++) row[i] -= factor * pivot[i];
}

static void *work(void *argument) {
    struct worker *own = argument;
    for (int column = 0; column < own->side; column++) {
        const double *pivot = own->matrix + (long)column * own->side;
        for (int row = column + 1; row < own->side; row++)
            if (row % THREADS == own->id) eliminate(own->matrix + (long)row * own->side, pivot, column, own->side);
        pthread_barrier_wait(own->barrier);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int side = argc > 1 ? atoi(argv[1]) : 3;
    if (side < 0 || side > 10000) return 2;
    srand(argc > 2 ? atoi(argv[2]) : 1);
    double *matrix = malloc(sizeof *matrix * side * side + 1);
    for (long i = 0; i < (long)side * side; i++) matrix[i] = rand() % 100 + (i % (side + 1) == 0 ? 100.0 * side : 0);

    pthread_barrier_t barrier;
    struct worker workers[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int id = 0; id < THREADS; id++) {
        workers[id] = (struct worker){.id = id, .side = side, .matrix = matrix, .barrier = &barrier};
        pthread_create(&workers[id].handle, NULL, work, &workers[id]);
    }
    for (int id = 0; id < THREADS; id++) pthread_join(workers[id].handle, NULL);

    double trace = 0;
    for (long i = 0; i < side; i++) trace += matrix[i * side + i];
    printf("%.4f\n", trace);
    free(matrix);
    return 0;
}
