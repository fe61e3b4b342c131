// A table grows with realloc under its lock, and a reader uses a pointer to a row inside or outside that lock.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct table {
    pthread_mutex_t lock;
    long *rows;
    size_t count, capacity;
};

static struct table table = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void table_append(struct table *t, long value)
{
    pthread_mutex_lock(&t->lock);
    if (t->count == t->capacity) {
        size_t capacity = t->capacity ? 2 * t->capacity : 2;
        long *rows = realloc(t->rows, capacity * sizeof *rows);

        if (!rows)
            abort();
        t->rows = rows;
        t->capacity = capacity;
    }
    t->rows[t->count++] = value;
    pthread_mutex_unlock(&t->lock);
}

static void *show_latest(void *arg)
{
    struct table *t = arg;

    pthread_mutex_lock(&t->lock);
    const long *row = &t->rows[t->count - 1];
    printf("latest %ld\n", *row);
    pthread_mutex_unlock(&t->lock);
    return NULL;
}

int main(void)
{
    pthread_t tid;

    table_append(&table, 0);
    if (pthread_create(&tid, NULL, show_latest, &table) != 0)
        abort();
    for (long i = 1; i < 8; i++)
        table_append(&table, i * i);
    pthread_join(tid, NULL);
    free(table.rows);
    return 0;
}
