// A watchdog waits one second for the journal lock and, on timeout, does or does not discard the journal anyway.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct journal {
    long records;
};

static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static struct journal *journal;

static void discard_journal(void)
{
    free(journal);
    journal = NULL;
}

static void *watchdog(void *arg)
{
    struct timespec deadline;

    (void)arg;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 1;
    if (pthread_mutex_timedlock(&journal_lock, &deadline) != 0) {
        puts("journal is busy");
        return NULL;
    }
    discard_journal();
    pthread_mutex_unlock(&journal_lock);
    return NULL;
}

int main(void)
{
    pthread_t tid;

    journal = calloc(1, sizeof *journal);
    if (!journal)
        abort();
    if (pthread_create(&tid, NULL, watchdog, NULL) != 0)
        abort();

    pthread_mutex_lock(&journal_lock);
    struct journal *current = journal;
    if (current)
        current->records++;
    pthread_mutex_unlock(&journal_lock);

    pthread_join(tid, NULL);
    free(journal);
    return 0;
}
