// Only the first of stopping a service and freeing it joins its thread.
#include <pthread.h>
#include <stdlib.h>

struct service { pthread_t thread; int is_running; };

static void *serve(void *unused) { return unused; }

static void stop(struct service *service) {
    if (service->is_running) pthread_join(service->thread, NULL);
    service->is_running = 0;
}

int main(void) {
    struct service *service = malloc(sizeof *service);
    service->is_running = !pthread_create(&service->thread, NULL, serve, NULL);
    stop(service);
    stop(service);
    free(service);
}
