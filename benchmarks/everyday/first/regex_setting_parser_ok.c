// Threads share one compiled regular expression to pick apart key=value settings.
#define _GNU_SOURCE
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static regex_t pattern;

static void *parse(void *arg) {
    const char *text = arg;
    regmatch_t groups[3];
    if (regexec(&pattern, text, 3, groups, 0) != 0) return NULL;
    char key[9];
    size_t length = (size_t)(groups[1].rm_eo - groups[1].rm_so);
    memcpy(key, text + groups[1].rm_so, length);
    key[length] = '\0';
    printf("found %s\n", key);
    return strndup(text + groups[2].rm_so, (size_t)(groups[2].rm_eo - groups[2].rm_so));
}

int main(int argc, char **argv) {
    if (regcomp(&pattern, "^([a-z]{1,8})=(.*)$", REG_EXTENDED) != 0) return 1;
    char *inputs[2] = {argc > 1 ? argv[1] : "port=8080", "not a setting"};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, parse, inputs[i]);
    for (int i = 0; i < 2; i++) {
        void *value;
        pthread_join(threads[i], &value);
        if (value) puts(value);
        free(value);
    }
    regfree(&pattern);
    return 0;
}
