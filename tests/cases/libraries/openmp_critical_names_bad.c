// Two sections guard one balance with critical regions of different names.
#include <stdio.h>

static int balance = 100;

static void deposit(int amount) {
#pragma omp critical(account)
    balance += amount; // expect: data-race
}

static void charge(int amount) {
#pragma omp critical(fees)
    balance -= amount; // expect: data-race
}

int main(void) {
#pragma omp parallel sections num_threads(2)
    {
#pragma omp section
        deposit(50);
#pragma omp section
        charge(5);
    }
    printf("%d\n", balance);
    return 0;
}
// flags: -fopenmp
