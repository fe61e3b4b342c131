// An event loop finds each ready source through its epoll pointer and retires it.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct source { int fd; const char *name; };
static int poller;

static void *event_loop(void *unused) {
    for (int open_sources = 2; open_sources > 0;) {
        struct epoll_event events[2];
        int ready = epoll_wait(poller, events, 2, -1);
        if (ready < 0 && errno != EINTR) break;
        for (int i = 0; i < ready; i++) {
            struct source *s = events[i].data.ptr;
            if (epoll_ctl(poller, EPOLL_CTL_DEL, s->fd, NULL) != 0) return NULL;
            printf("%s fired\n", s->name);
            free(s);
            open_sources--;
        }
    }
    return NULL;
}

int main(void) {
    int fds[2];
    if ((poller = epoll_create1(EPOLL_CLOEXEC)) < 0) return 1;
    for (int i = 0; i < 2; i++) {
        if ((fds[i] = eventfd(0, EFD_CLOEXEC)) < 0) return 1;
        struct source *s = malloc(sizeof *s);
        *s = (struct source){fds[i], i ? "flush" : "reload"};
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = s};
        if (epoll_ctl(poller, EPOLL_CTL_ADD, fds[i], &event) != 0) return 1;
    }
    pthread_t t;
    pthread_create(&t, NULL, event_loop, NULL);
    for (int i = 0; i < 2; i++)
        if (eventfd_write(fds[i], 1) != 0) _exit(1);
    pthread_join(t, NULL);
    for (int i = 0; i < 2; i++) close(fds[i]);
    close(poller);
    return 0;
}
