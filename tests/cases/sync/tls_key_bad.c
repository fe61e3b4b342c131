// A worker keeps either main's scratch area or one of its own under a thread-specific key.
#include <pthread.h>
#include <stdlib.h>

struct scratch {
    int uses;
};

static pthread_key_t scratch_key;

static struct scratch *scratch_new(void)
{
    struct scratch *scratch = calloc(1, sizeof *scratch);

    if (!scratch)
        abort();
    return scratch;
}

static void format_record(void)
{
    struct scratch *scratch = pthread_getspecific(scratch_key);

    scratch->uses++; // expect: use-after-free
}

static void *formatter(void *arg)
{
    pthread_setspecific(scratch_key, arg);
    format_record();
    return NULL;
}

int main(void)
{
    pthread_t tid;

    if (pthread_key_create(&scratch_key, NULL) != 0)
        abort();
    pthread_setspecific(scratch_key, scratch_new());
    struct scratch *for_worker = pthread_getspecific(scratch_key);
    if (pthread_create(&tid, NULL, formatter, for_worker) != 0)
        abort();
    format_record();
    free(pthread_getspecific(scratch_key));
    pthread_join(tid, NULL);
    pthread_key_delete(scratch_key);
    return 0;
}
