// A forwarder tests the active route inside or outside the spin lock under which main withdraws it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct route {
    long packets;
};

static pthread_spinlock_t route_lock;
static struct route default_route;
static struct route *active = &default_route;

static void *forwarder(void *arg)
{
    (void)arg;
    pthread_spin_lock(&route_lock);
    int usable = active != NULL;
    if (usable)
        active->packets++;
    pthread_spin_unlock(&route_lock);
    return NULL;
}

int main(void)
{
    pthread_t tid;

    if (pthread_spin_init(&route_lock, PTHREAD_PROCESS_PRIVATE) != 0)
        abort();
    if (pthread_create(&tid, NULL, forwarder, NULL) != 0)
        abort();

    pthread_spin_lock(&route_lock);
    active = NULL;
    pthread_spin_unlock(&route_lock);

    pthread_join(tid, NULL);
    pthread_spin_destroy(&route_lock);
    printf("forwarded %ld\n", default_route.packets);
    return 0;
}
