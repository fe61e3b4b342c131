// A request and its reply over the in-process transport, and then a shutdown.
#include <nng/nng.h>
#include <stdlib.h>

int main(void) {
    nng_socket server, client;
    char text[8];
    size_t size = sizeof text;
    if (nng_init(NULL) || nng_rep0_open(&server) || nng_req0_open(&client)) abort();
    if (nng_listen(server, "inproc://echo", NULL, 0) || nng_dial(client, "inproc://echo", NULL, 0)) abort();
    if (nng_send(client, "ping", 5, 0) || nng_recv(server, text, &size, 0)) abort();
    if (nng_send(server, text, size, 0) || nng_recv(client, text, &size, 0)) abort();
    nng_socket_close(client);
    nng_socket_close(server);
    nng_fini();
    nng_msleep(100);
}
