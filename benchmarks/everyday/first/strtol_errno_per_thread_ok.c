// Parses numbers in parallel, with each thread checking its own errno and end pointer.
#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

struct field { const char *text, *unit; long value; int error; };

static void *parse(void *arg) {
    struct field *f = arg;
    char *end;
    errno = 0;
    f->value = strtol(f->text, &end, 0);
    f->error = errno;
    f->unit = end;
    return NULL;
}

int main(void) {
    struct field fields[] = {{"0x40k"}, {"99999999999999999999999"}, {"  -12ms"}};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, parse, &fields[i]);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    assert(fields[0].value == 64 && fields[0].unit[0] == 'k');
    assert(fields[1].error == ERANGE && fields[1].value == LONG_MAX);
    assert(fields[2].value == -12 && fields[2].error == 0);
    printf("%ld %s\n", fields[2].value, fields[2].unit);
    return 0;
}
