// A double-checked singleton is published before or after its table is allocated.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct codec {
    int *table;
};

static pthread_mutex_t init_lock = PTHREAD_MUTEX_INITIALIZER;
static struct codec *_Atomic instance;

static struct codec *codec_get(void)
{
    if (!instance) {
        pthread_mutex_lock(&init_lock);
        if (!instance) {
            struct codec *codec = calloc(1, sizeof *codec);

            if (!codec)
                abort();
            codec->table = calloc(256, sizeof *codec->table);
            if (!codec->table)
                abort();
            instance = codec;
        }
        pthread_mutex_unlock(&init_lock);
    }
    return instance;
}

static void *decoder(void *arg)
{
    struct codec *codec = codec_get();

    (void)arg;
    printf("symbol %d\n", codec->table[65]);
    return NULL;
}

int main(void)
{
    pthread_t audio, video;

    if (pthread_create(&audio, NULL, decoder, NULL) != 0)
        abort();
    if (pthread_create(&video, NULL, decoder, NULL) != 0)
        abort();
    pthread_join(audio, NULL);
    pthread_join(video, NULL);

    struct codec *codec = codec_get();
    free(codec->table);
    free(codec);
    return 0;
}
