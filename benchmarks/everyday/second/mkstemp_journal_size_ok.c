// Appends records to a temporary journal from two threads and reports its size.
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int journal;
static atomic_long written;

static void *append(void *arg) {
    const char *p = arg;
    size_t left = strlen(p);
    while (left) {
        ssize_t n = write(journal, p, left);
        if (n < 0 && errno == EINTR) continue;
        if (n <= 0) break;
        assert((size_t)n <= left);
        written += n;
        p += n;
        left -= (size_t)n;
    }
    return NULL;
}

int main(void) {
    char path[] = P_tmpdir "/journal-XXXXXX";
    if ((journal = mkstemp(path)) < 0) return 1;
    unlink(path);
    if (fcntl(journal, F_SETFL, O_APPEND) < 0) return 1;
    pthread_t t;
    if (pthread_create(&t, NULL, append, "debit 5\n")) return 1;
    append("credit 7\n");
    pthread_join(t, NULL);
    struct stat info;
    if (fstat(journal, &info) == 0) printf("%ld of %ld\n", (long)info.st_size, (long)written);
    close(journal);
    return 0;
}
