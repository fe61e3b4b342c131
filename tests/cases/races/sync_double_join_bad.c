// Stopping a service and freeing it both join its thread.
#include <pthread.h>
#include <stdlib.h>

struct service { pthread_t thread; int is_running; };

static void *serve(void *unused) { return unused; }

static void stop(struct service *service) {
    if (service->is_running) pthread_join(service->thread, NULL); // expect: sync-misuse
}

int main(void) {
    struct service *service = malloc(sizeof *service);
    service->is_running = !pthread_create(&service->thread, NULL, serve, NULL);
    stop(service);
    stop(service);
    free(service);
}
