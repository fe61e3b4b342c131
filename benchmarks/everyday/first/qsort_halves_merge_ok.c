// Sorts the halves of an array in two threads, merges them and looks a value up.
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { HALF = 4, COUNT = 2 * HALF };
static int values[COUNT] = {31, 4, 15, 9, 26, 5, 35, 8};

static int compare(const void *a, const void *b) {
    int x = *(const int *)a, y = *(const int *)b;
    return (x > y) - (x < y);
}

static void *sort_half(void *half) {
    qsort(half, HALF, sizeof(int), compare);
    return NULL;
}

int main(void) {
    pthread_t low, high;
    pthread_create(&low, NULL, sort_half, values);
    pthread_create(&high, NULL, sort_half, values + HALF);
    pthread_join(low, NULL);
    pthread_join(high, NULL);
    int merged[COUNT], i = 0, j = HALF;
    for (int k = 0; k < COUNT; k++) {
        int left = j == COUNT || (i < HALF && values[i] <= values[j]);
        merged[k] = left ? values[i++] : values[j++];
    }
    for (int k = 1; k < COUNT; k++) assert(merged[k - 1] <= merged[k]);
    int key = 26;
    int *hit = bsearch(&key, merged, COUNT, sizeof(int), compare);
    printf("%d has rank %td\n", *hit, hit - merged);
    return 0;
}
