// Fork-join: prices European options by the formula of Black and Scholes.
// Usage: options THREADS OPTIONS REPEATS SEED

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_THREADS 8

struct option {
    double spot, strike, years, volatility, price;
};

static struct option *options;
static int count, threads, repeats;

static double normal(double x) { return erfc(-x / sqrt(2)) / 2; }

static void *price(void *argument) {
    long id = (long)argument, first = count * id / threads, end = count * (id + 1) / threads;
    for (int repeat = 0; repeat < repeats; repeat++) {
        double rate = 0.01 + repeat * 1e-6;
        for (struct option *each = options + first; each < options + end; each++) {
            double spread = each->volatility * sqrt(each->years);
            double upper = (log(each->spot / each->strike) + rate * each->years) / spread + spread / 2;
            each->price += each->spot * normal(upper) - each->strike * exp(-rate * each->years) * normal(upper - spread);
        }
    }
    return NULL;
}

int main(int argc, char **argv) {
    threads = argc > 1 ? atoi(argv[1]) : 2;
    count = argc > 2 ? atoi(argv[2]) : 4;
    repeats = argc > 3 ? atoi(argv[3]) : 1;
    if (threads < 1 || threads > MOST_THREADS || count < 0) return 2;
    srand(argc > 4 ? atoi(argv[4]) : 1);
    options = calloc(count + 1, sizeof *options);
    for (int i = 0; i < count; i++)
        options[i] = (struct option){50 + rand() % 100, 50 + rand() % 100, 1 + rand() % 5, 0.1 + rand() % 40 / 100.0, 0};

    pthread_t handles[MOST_THREADS];
    for (long id = 0; id < threads; id++) pthread_create(&handles[id], NULL, price, (void *)id);
    for (int id = 0; id < threads; id++) pthread_join(handles[id], NULL);

    double sum = 0;
    for (int i = 0; i < count; i++) sum += options[i].price;
    printf("%.4f\n", sum);
    free(options);
    return 0;
}
