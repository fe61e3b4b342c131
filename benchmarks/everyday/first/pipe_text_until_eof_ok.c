// Sends a text through a pipe and echoes it in small pieces until the end of file.
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char message[] = "the quick brown fox\n";
static int fds[2];

static void *produce(void *unused) {
    const char *p = message;
    size_t left = strlen(message);
    while (left > 0) {
        ssize_t n = write(fds[1], p, left);
        if (n < 0 && errno == EINTR) continue;
        if (n < 0) break;
        p += n;
        left -= (size_t)n;
    }
    close(fds[1]);
    return NULL;
}

int main(void) {
    signal(SIGPIPE, SIG_IGN);
    if (pipe(fds) != 0) return 1;
    pthread_t t;
    pthread_create(&t, NULL, produce, NULL);
    char piece[8];
    size_t total = 0;
    for (;;) {
        ssize_t n = read(fds[0], piece, sizeof piece - 1);
        if (n < 0 && errno == EINTR) continue;
        if (n <= 0) break;
        piece[n] = '\0';
        fputs(piece, stdout);
        total += (size_t)n;
    }
    close(fds[0]);
    pthread_join(t, NULL);
    assert(total <= strlen(message));
    return 0;
}
