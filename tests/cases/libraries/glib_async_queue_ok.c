// The message is complete before it is pushed to the consumer.
#include <glib.h>

typedef struct {
    int id;
    int priority;
} Message;

static gpointer consume(gpointer data) {
    Message *message = g_async_queue_pop(data);
    g_print("%d: %d\n", message->id, message->priority);
    return message;
}

int main(void) {
    GAsyncQueue *queue = g_async_queue_new();
    GThread *consumer = g_thread_new("consumer", consume, queue);
    Message *message = g_new0(Message, 1);
    message->id = 1;
    message->priority = 5;
    g_async_queue_push(queue, message);
    g_free(g_thread_join(consumer));
    g_async_queue_unref(queue);
    return 0;
}
