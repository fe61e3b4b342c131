// Parses textual IPv4 addresses on two threads and counts the private ones.
#include <arpa/inet.h>
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int private_count, rejected;

static void *classify(void *arg) {
    for (const char **p = arg; *p; p++) {
        struct in_addr address;
        char text[INET_ADDRSTRLEN];
        if (inet_pton(AF_INET, *p, &address) != 1) {
            rejected++;
            continue;
        }
        if (ntohl(address.s_addr) >> 24 == 10) private_count++;
        if (inet_ntop(AF_INET, &address, text, sizeof text)) puts(text);
    }
    return NULL;
}

int main(void) {
    const char *first[] = {"10.1.2.3", "192.0.2.7", NULL};
    const char *second[] = {"nonsense", "10.0.0.9", NULL};
    pthread_t t;
    if (pthread_create(&t, NULL, classify, first)) return 1;
    classify(second);
    pthread_join(t, NULL);
    assert(private_count == 2 && rejected == 1);
    return 0;
}
