// Packets pass through a bounded ring to a consumer that frees them, and the producer logs each before or after the push.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define SLOTS 4
#define PACKETS 10

struct packet {
    int seq;
};

static pthread_mutex_t ring_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_empty = PTHREAD_COND_INITIALIZER;
static pthread_cond_t not_full = PTHREAD_COND_INITIALIZER;
static struct packet *ring[SLOTS];
static unsigned head, tail;

static void ring_push(struct packet *packet)
{
    pthread_mutex_lock(&ring_lock);
    while (tail - head == SLOTS)
        pthread_cond_wait(&not_full, &ring_lock);
    ring[tail++ % SLOTS] = packet;
    pthread_cond_signal(&not_empty);
    pthread_mutex_unlock(&ring_lock);
}

static struct packet *ring_pop(void)
{
    pthread_mutex_lock(&ring_lock);
    while (head == tail)
        pthread_cond_wait(&not_empty, &ring_lock);
    struct packet *packet = ring[head++ % SLOTS];
    pthread_cond_signal(&not_full);
    pthread_mutex_unlock(&ring_lock);
    return packet;
}

static void *consumer(void *arg)
{
    (void)arg;
    for (int i = 0; i < PACKETS; i++) {
        struct packet *packet = ring_pop();

        printf("received %d\n", packet->seq);
        free(packet);
    }
    return NULL;
}

int main(void)
{
    pthread_t tid;

    if (pthread_create(&tid, NULL, consumer, NULL) != 0)
        abort();
    for (int i = 0; i < PACKETS; i++) {
        struct packet *packet = malloc(sizeof *packet);

        if (!packet)
            abort();
        packet->seq = i;
        printf("sent %d\n", packet->seq);
        ring_push(packet);
    }
    pthread_join(tid, NULL);
    return 0;
}
