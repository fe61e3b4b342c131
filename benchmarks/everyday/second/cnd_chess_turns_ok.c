// Two C11 threads take turns appending moves to a shared game record.
#include <assert.h>
#include <string.h>
#include <threads.h>

static mtx_t lock;
static cnd_t moved;
static int ply;
static char record[32];

static int play(void *arg) {
    static const char *const moves[] = {"e4 ", "e5 ", "Nf3 ", "Nc6"};
    for (int mine = *(int *)arg; mine < 4; mine += 2) {
        mtx_lock(&lock);
        while (ply != mine) cnd_wait(&moved, &lock);
        strncat(record, moves[ply++], sizeof record - strlen(record) - 1);
        cnd_broadcast(&moved);
        mtx_unlock(&lock);
    }
    return 0;
}

int main(void) {
    if (mtx_init(&lock, mtx_plain) != thrd_success || cnd_init(&moved) != thrd_success) return 1;
    int white = 0, black = 1;
    thrd_t t;
    if (thrd_create(&t, play, &black) != thrd_success) return 1;
    play(&white);
    thrd_join(t, NULL);
    assert(strcmp(record, "e4 e5 Nf3 Nc6") == 0);
    cnd_destroy(&moved);
    mtx_destroy(&lock);
    return 0;
}
