// Sends a length and a body through a pipe with one writev.
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static int ends[2];

static void *reply(void *arg) {
    uint16_t length = htons((uint16_t)strlen(arg));
    struct iovec parts[2] = {{&length, sizeof length}, {arg, strlen(arg)}};
    while (writev(ends[1], parts, 2) < 0 && errno == EINTR) {
    }
    close(ends[1]);
    return NULL;
}

int main(void) {
    if (pipe(ends)) return 1;
    pthread_t t;
    if (pthread_create(&t, NULL, reply, "accepted")) return 1;
    char frame[32];
    size_t have = 0;
    while (have < sizeof frame) {
        ssize_t n = read(ends[0], frame + have, sizeof frame - have);
        if (n < 0 && errno == EINTR) continue;
        if (n <= 0) break;
        have += (size_t)n;
    }
    pthread_join(t, NULL);
    close(ends[0]);
    if (have == 10) {
        uint16_t length;
        memcpy(&length, frame, sizeof length);
        assert(ntohs(length) == 8 && memcmp(frame + 2, "accepted", 8) == 0);
    }
    return 0;
}
