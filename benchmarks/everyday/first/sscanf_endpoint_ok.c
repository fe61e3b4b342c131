// Parses an address and port from the environment in a thread and prints them again.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *parse_endpoint(void *text) {
    char host[INET_ADDRSTRLEN];
    unsigned port;
    int used = 0;
    if (sscanf(text, "%15[0-9.]:%5u%n", host, &port, &used) != 2) return NULL;
    if (((char *)text)[used] != '\0' || port > 65535) return NULL;
    struct sockaddr_in *address = calloc(1, sizeof *address);
    if (inet_pton(AF_INET, host, &address->sin_addr) != 1) {
        free(address);
        return NULL;
    }
    address->sin_family = AF_INET;
    address->sin_port = htons((uint16_t)port);
    return address;
}

int main(void) {
    char *setting = getenv("ENDPOINT");
    pthread_t t;
    pthread_create(&t, NULL, parse_endpoint, setting ? setting : "192.0.2.7:8080");
    void *result;
    pthread_join(t, &result);
    struct sockaddr_in *address = result;
    if (!address) return 2;
    char buffer[INET_ADDRSTRLEN];
    const char *shown = inet_ntop(AF_INET, &address->sin_addr, buffer, sizeof buffer);
    assert(shown == buffer && strlen(shown) >= 7);
    printf("%s port %u\n", shown, ntohs(address->sin_port));
    free(address);
    return 0;
}
