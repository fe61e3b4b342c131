// A policy is freed outside the lock, before or after it is withdrawn from the pointer that readers use under the lock.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct policy {
    int max_clients;
};

static pthread_mutex_t policy_lock = PTHREAD_MUTEX_INITIALIZER;
static struct policy *current;

static void *admission(void *arg)
{
    (void)arg;
    for (int i = 0; i < 3; i++) {
        pthread_mutex_lock(&policy_lock);
        if (current)
            printf("limit %d\n", current->max_clients); // expect: use-after-free
        pthread_mutex_unlock(&policy_lock);
    }
    return NULL;
}

static void retire_policy(void)
{
    struct policy *old = current;

    free(old);
    pthread_mutex_lock(&policy_lock);
    current = NULL;
    pthread_mutex_unlock(&policy_lock);
}

int main(void)
{
    pthread_t tid;

    current = malloc(sizeof *current);
    if (!current)
        abort();
    current->max_clients = 100;
    if (pthread_create(&tid, NULL, admission, NULL) != 0)
        abort();
    retire_policy();
    pthread_join(tid, NULL);
    return 0;
}
