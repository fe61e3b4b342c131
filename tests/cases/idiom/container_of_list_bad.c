// A client on an intrusive list is freed, with or without being unlinked, while a reporter walks the list under its lock.
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define container_of(ptr, type, member) ((type *)((char *)(ptr) - offsetof(type, member)))

struct list_head {
    struct list_head *prev, *next;
};

struct client {
    int id;
    struct list_head link;
};

static pthread_mutex_t clients_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list_head clients = { &clients, &clients };

static struct client *client_add(int id)
{
    struct client *client = malloc(sizeof *client);

    if (!client)
        abort();
    client->id = id;
    pthread_mutex_lock(&clients_lock);
    client->link.prev = &clients;
    client->link.next = clients.next;
    clients.next->prev = &client->link;
    clients.next = &client->link;
    pthread_mutex_unlock(&clients_lock);
    return client;
}

static void client_remove(struct client *client)
{
    pthread_mutex_lock(&clients_lock);
    pthread_mutex_unlock(&clients_lock);
    free(client);
}

static void *reporter(void *arg)
{
    (void)arg;
    pthread_mutex_lock(&clients_lock);
    for (struct list_head *pos = clients.next; pos != &clients; pos = pos->next) { // expect: use-after-free
        struct client *client = container_of(pos, struct client, link);

        printf("client %d\n", client->id); // expect: use-after-free
    }
    pthread_mutex_unlock(&clients_lock);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct client *first = client_add(1);
    struct client *second = client_add(2);

    if (pthread_create(&tid, NULL, reporter, NULL) != 0)
        abort();
    client_remove(first);
    pthread_join(tid, NULL);
    client_remove(second);
    return 0;
}
