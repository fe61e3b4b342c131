// Each end is behind inputs of its own, among many that do not matter.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int *table, settings[40];
#define ASK(n) if (getchar() == 'a' + n) settings[n] = 1;
#define ASK8(n) ASK(n) ASK(n + 1) ASK(n + 2) ASK(n + 3) ASK(n + 4) ASK(n + 5) ASK(n + 6) ASK(n + 7)
static void *reporter(void *arg)
{
    int sum = 0;
    if (getchar() == 'v' && getchar() == 'v' && getchar() == 'v') {
        pthread_mutex_lock(&lock);
        int *own = table;
        sum = *own;
        pthread_mutex_unlock(&lock);
    }
    printf("%d\n", sum);
    return arg;
}
int main(void)
{
    ASK8(0) ASK8(8) ASK8(16) ASK8(24) ASK8(32)
    table = calloc(1, sizeof *table);
    pthread_t thread;
    pthread_create(&thread, 0, reporter, 0);
    if (getchar() == 'g' && getchar() == 'g' && getchar() == 'g') {
        pthread_mutex_lock(&lock);
        free(table);
        table = calloc(2, sizeof *table);
        pthread_mutex_unlock(&lock);
    }
    return pthread_join(thread, 0);
}
