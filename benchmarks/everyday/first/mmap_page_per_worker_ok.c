// Gives each worker one page of an anonymous mapping and then makes it read-only.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page;

static void *fill(void *arg) {
    unsigned char *bytes = arg;
    assert((uintptr_t)bytes % page == 0);
    assert(bytes[0] == 0 && bytes[page - 1] == 0);
    memset(bytes, 0x5a, page);
    return NULL;
}

int main(void) {
    page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char *region =
        mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return 1;
    pthread_t a, b;
    pthread_create(&a, NULL, fill, region);
    pthread_create(&b, NULL, fill, region + page);
    pthread_join(a, NULL);
    pthread_join(b, NULL);
    mprotect(region, 2 * page, PROT_READ);
    assert(memcmp(region, region + page, page) == 0);
    munmap(region, 2 * page);
    return 0;
}
