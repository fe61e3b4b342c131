// Checks file names against ignore patterns while another thread adds a pattern.
#include <assert.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static const char *rules[4] = {"*.o"};
static int rule_count = 1;

static bool ignored(const char *name) {
    bool hit = false;
    if (pthread_rwlock_rdlock(&lock)) abort();
    for (int i = 0; i < rule_count && !hit; i++) hit = fnmatch(rules[i], name, 0) == 0;
    pthread_rwlock_unlock(&lock);
    return hit;
}

static void *add_rule(void *pattern) {
    pthread_rwlock_wrlock(&lock);
    if (rule_count < 4) rules[rule_count++] = pattern;
    pthread_rwlock_unlock(&lock);
    return NULL;
}

int main(void) {
    pthread_t t;
    if (pthread_create(&t, NULL, add_rule, "*.tmp")) return 1;
    assert(ignored("main.o"));
    assert(!ignored("main.c"));
    pthread_join(t, NULL);
    assert(ignored("draft.tmp"));
    return 0;
}
