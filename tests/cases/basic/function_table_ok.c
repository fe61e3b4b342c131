// Main and a worker dispatch commands on one connection through a table of handlers, one of which frees its buffer.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum command { CMD_PEEK, CMD_PING, CMD_CLOSE };

struct connection {
    int id;
    char *buffer;
};

static void on_peek(struct connection *conn)
{
    printf("next byte %d\n", conn->buffer[0]);
}

static void on_ping(struct connection *conn)
{
    printf("pong from %d\n", conn->id);
}

static void on_close(struct connection *conn)
{
    free(conn->buffer);
}

static void (*const handlers[])(struct connection *) = {
    [CMD_PEEK] = on_peek,
    [CMD_PING] = on_ping,
    [CMD_CLOSE] = on_close,
};

static void dispatch(struct connection *conn, enum command cmd)
{
    handlers[cmd](conn);
}

static void *poller(void *arg)
{
    dispatch(arg, CMD_PEEK);
    return NULL;
}

int main(void)
{
    pthread_t tid;
    struct connection conn = { .id = 1, .buffer = calloc(1, 128) };

    if (!conn.buffer)
        abort();
    if (pthread_create(&tid, NULL, poller, &conn) != 0)
        abort();
    dispatch(&conn, CMD_PING);
    pthread_join(tid, NULL);
    dispatch(&conn, CMD_CLOSE);
    return 0;
}
