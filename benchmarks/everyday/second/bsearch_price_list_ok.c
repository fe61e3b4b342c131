// Looks up prices in a sorted read-only table from two threads.
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

struct item { const char *name; int cents; };
static struct item table[] = {{"pear", 40}, {"apple", 30}, {"fig", 75}, {"lime", 20}};

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct item *)a)->name, ((const struct item *)b)->name);
}

static int price(void *name) {
    struct item key = {name, 0};
    const struct item *found = bsearch(&key, table, 4, sizeof key, by_name);
    return found ? found->cents : -1;
}

int main(void) {
    qsort(table, 4, sizeof table[0], by_name);
    thrd_t a, b;
    if (thrd_create(&a, price, "fig") != thrd_success) return 1;
    if (thrd_create(&b, price, "plum") != thrd_success) return 1;
    int fig, plum;
    if (thrd_join(a, &fig) != thrd_success || thrd_join(b, &plum) != thrd_success) return 1;
    assert(fig == 75 && plum == -1);
    return 0;
}
