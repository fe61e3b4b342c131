// Counts the sections of in-memory configuration files with fgets.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

struct config { char text[48]; int sections; };

static void *parse(void *arg) {
    struct config *c = arg;
    FILE *in = fmemopen(c->text, strlen(c->text), "r");
    if (!in) return NULL;
    char line[32];
    while (fgets(line, sizeof line, in)) {
        line[strcspn(line, "\n")] = '\0';
        size_t n = strlen(line);
        if (n >= 2 && line[0] == '[' && line[n - 1] == ']') c->sections++;
    }
    fclose(in);
    return NULL;
}

int main(void) {
    struct config user = {"[ui]\ndark=1\n[keys]\n", 0}, site = {"[net]\nport=80", 0};
    pthread_t t;
    if (pthread_create(&t, NULL, parse, &user)) return 1;
    parse(&site);
    pthread_join(t, NULL);
    printf("%d and %d sections\n", user.sections, site.sections);
    return 0;
}
