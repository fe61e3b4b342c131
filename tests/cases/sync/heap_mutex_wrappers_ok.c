// Two heap mailboxes each have a mutex behind lock wrappers, and main clears one under its own lock or the other's.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct mailbox {
    pthread_mutex_t mutex;
    char *message;
};

static void mailbox_lock(struct mailbox *box)
{
    if (pthread_mutex_lock(&box->mutex) != 0)
        abort();
}

static void mailbox_unlock(struct mailbox *box)
{
    if (pthread_mutex_unlock(&box->mutex) != 0)
        abort();
}

static struct mailbox *mailbox_new(const char *text)
{
    struct mailbox *box = malloc(sizeof *box);

    if (!box || pthread_mutex_init(&box->mutex, NULL) != 0)
        abort();
    box->message = strdup(text);
    if (!box->message)
        abort();
    return box;
}

static void mailbox_free(struct mailbox *box)
{
    pthread_mutex_destroy(&box->mutex);
    free(box->message);
    free(box);
}

static void *reader(void *arg)
{
    struct mailbox *box = arg;

    mailbox_lock(box);
    const char *text = box->message;
    if (text)
        puts(text);
    mailbox_unlock(box);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct mailbox *inbox = mailbox_new("hello");
    struct mailbox *outbox = mailbox_new("goodbye");

    if (pthread_create(&tid, NULL, reader, inbox) != 0)
        abort();
    mailbox_lock(inbox);
    free(inbox->message);
    inbox->message = NULL;
    mailbox_unlock(inbox);

    pthread_join(tid, NULL);
    mailbox_free(inbox);
    mailbox_free(outbox);
    return 0;
}
