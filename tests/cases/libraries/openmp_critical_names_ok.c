// Both sections guard the balance with the same named critical region.
#include <stdio.h>

static int balance = 100;

static void deposit(int amount) {
#pragma omp critical(account)
    balance += amount;
}

static void charge(int amount) {
#pragma omp critical(account)
    balance -= amount;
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
