// Splits a copy of PATH in a thread and lists the directories that can be searched.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct search { char *text; char *dirs[8]; size_t count; };

static void *split(void *arg) {
    struct search *s = arg;
    char *state;
    for (char *dir = strtok_r(s->text, ":", &state); dir && s->count < 8;
         dir = strtok_r(NULL, ":", &state)) {
        assert(dir[0] != '\0');
        if (dir[strlen(dir) - 1] == '/' && dir[1]) dir[strlen(dir) - 1] = '\0';
        if (access(dir, X_OK) == 0) s->dirs[s->count++] = dir;
    }
    return NULL;
}

int main(void) {
    const char *path = getenv("PATH");
    struct search s = {.text = strdup(path ? path : "/bin:/usr/bin")};
    pthread_t t;
    pthread_create(&t, NULL, split, &s);
    printf("looking through %s\n", path ? path : "the default path");
    pthread_join(t, NULL);
    for (size_t i = 0; i < s.count; i++) puts(s.dirs[i]);
    free(s.text);
    return 0;
}
