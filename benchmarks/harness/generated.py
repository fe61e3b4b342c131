"""Writes programs of a chosen size, each with one missing join."""

from pathlib import Path

HEADER = """\
#include <pthread.h>
#include <stdlib.h>
struct item { struct item *next; long key, value; };
struct service { pthread_t thread; pthread_mutex_t lock; struct item *items; long total; int stops; };
"""

FUNCTION = """\
static long step_{name}(struct service *service, long key) {{
    struct item *item = service->items;
    while (item && item->key != key + {number}) item = item->next;
    if (!item && (item = calloc(1, sizeof *item))) {{
        item->key = key + {number};
        item->next = service->items;
        service->items = item;
    }}
    if (item) service->total += item->value++;
    return {calls};
}}
"""

SERVICE = """\
static void *serve_{name}(void *argument) {{
    struct service *service = argument;
    for (long key = 0, stops = 0; !stops; key++) {{
        pthread_mutex_lock(&service->lock);
        step_{name}_0(service, key);
        stops = service->stops;
        pthread_mutex_unlock(&service->lock);
    }}
    return 0;
}}
struct service *start_{name}(void) {{
    struct service *service = calloc(1, sizeof *service);
    pthread_mutex_init(&service->lock, 0);
    pthread_create(&service->thread, 0, serve_{name}, service);
    return service;
}}
void stop_{name}(struct service *service) {{
    pthread_mutex_lock(&service->lock);
    service->stops = 1;
    pthread_mutex_unlock(&service->lock);
    {join}
    for (struct item *item = service->items, *next; item; item = next) next = item->next, free(item);
    free(service);
}}
"""


def write(path: Path, threads: int, functions: int) -> int:
    """Each thread runs its own tree of that many functions, and all run at once. Gives the lines."""
    parts = [HEADER]
    for thread in range(threads):
        for number in reversed(range(functions)):
            callees = [callee for callee in (2 * number + 1, 2 * number + 2) if callee < functions]
            calls = " + ".join(f"step_{thread}_{callee}(service, key)" for callee in callees) or "key"
            parts.append(FUNCTION.format(name=f"{thread}_{number}", number=number, calls=calls))
        join = "pthread_join(service->thread, 0);" if thread != threads // 2 else ""
        parts.append(SERVICE.format(name=thread, join=join))
    parts.append("int main(void) {\n")
    parts += [f"    struct service *s{thread} = start_{thread}();\n" for thread in range(threads)]
    parts += [f"    stop_{thread}(s{thread});\n" for thread in range(threads)]
    text = "".join(parts) + "}\n"
    path.write_text(text)
    return text.count("\n")
