// A transfer locks two accounts in the order of their addresses.
#include <pthread.h>
#include <stdlib.h>

struct account { pthread_mutex_t lock; long balance; };
static struct account *savings, *current;

static void transfer(struct account *from, struct account *to) {
    struct account *first = from < to ? from : to, *second = from < to ? to : from;
    pthread_mutex_lock(&first->lock);
    pthread_mutex_lock(&second->lock);
    from->balance--;
    to->balance++;
    pthread_mutex_unlock(&second->lock);
    pthread_mutex_unlock(&first->lock);
}

static void *save(void *unused) {
    transfer(current, savings);
    return unused;
}

static struct account *open_account(void) {
    struct account *account = calloc(1, sizeof *account);
    pthread_mutex_init(&account->lock, NULL);
    return account;
}

int main(void) {
    pthread_t thread;
    savings = open_account();
    current = open_account();
    pthread_create(&thread, NULL, save, NULL);
    transfer(savings, current);
    return pthread_join(thread, NULL);
}
