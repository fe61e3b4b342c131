// A server thread answers fixed-size arithmetic requests over a pair of sockets.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

struct request { int op, operand; };
static int twice(int x) { return 2 * x; }
static int square(int x) { return x * x; }
static int (*const handlers[])(int) = {twice, square};

static void *serve(void *arg) {
    int fd = *(int *)arg;
    struct request r;
    while (recv(fd, &r, sizeof r, 0) == (ssize_t)sizeof r) {
        int answer = handlers[r.op](r.operand);
        if (send(fd, &answer, sizeof answer, MSG_NOSIGNAL) < 0) break;
    }
    close(fd);
    return NULL;
}

int main(void) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) != 0) return 1;
    pthread_t server;
    pthread_create(&server, NULL, serve, &pair[1]);
    for (int op = 0; op < 2; op++) {
        struct request r = {op, 7};
        int answer;
        if (send(pair[0], &r, sizeof r, MSG_NOSIGNAL) != (ssize_t)sizeof r) break;
        if (recv(pair[0], &answer, sizeof answer, 0) != (ssize_t)sizeof answer) break;
        assert(answer == (op ? 49 : 14));
    }
    close(pair[0]);
    pthread_join(server, NULL);
    return 0;
}
