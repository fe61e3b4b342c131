// Two threads split their own shopping lists with strtok_r and count the items.
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct list {
    char text[48];
    int items;
    size_t longest;
};

static void *split(void *arg) {
    struct list *list = arg;
    char *save;
    for (char *w = strtok_r(list->text, ", ", &save); w; w = strtok_r(NULL, ", ", &save)) {
        list->items++;
        if (strlen(w) > list->longest) list->longest = strlen(w);
    }
    return NULL;
}

int main(void) {
    struct list lists[2] = {{.text = "milk, eggs,,flour"}, {.text = "tea, marmalade"}};
    pthread_t t[2];
    for (int i = 0; i < 2; i++)
        if (pthread_create(&t[i], NULL, split, &lists[i])) abort();
    for (int i = 0; i < 2; i++) pthread_join(t[i], NULL);
    assert(lists[0].items == 3 && lists[1].items == 2);
    assert(lists[1].longest == 9);
    return 0;
}
