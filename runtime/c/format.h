// The structs of `src/format.rs`, which explains them. The constants come from there too.

#define UNKNOWN UINT64_MAX

struct plan {
    u32 points, most_events, hold_micros, last_hold_millis, first, stop_at;
};

struct point {
    u64 key;
    u32 target, leads, from, most_holds, patience_micros, thread, visits, holds;
};

struct spawn {
    u32 parent, site;
    u64 entry;
};

struct deed {
    u32 part, thread, site, target, locks;
};

struct fault {
    u32 kind, count;
    struct deed deeds[MOST_DEEDS];
};

struct header {
    u32 sites, events, threads, faults, holds, stopped;
    char modules[MOST_MODULES][1024];
    struct spawn spawns[MOST_THREADS];
    struct fault fault_list[MOST_FAULTS];
};

struct site {
    u64 key;
    u32 kind, visits;
    u64 frames[MOST_FRAMES];
};

struct event {
    u64 address, value;
    u32 time, last_time, site;
    u16 thread, was;
};

struct trace {
    struct header header;
    struct site sites[MOST_SITES];
    struct event events[];
};

_Static_assert(sizeof(struct plan) == SIZE_OF_PLAN && sizeof(struct point) == SIZE_OF_POINT &&
                   sizeof(struct header) == SIZE_OF_HEADER && sizeof(struct site) == SIZE_OF_SITE &&
                   sizeof(struct event) == SIZE_OF_EVENT,
               "the structs differ from those of src/format.rs");

// Those of `src/order.rs`.

struct order {
    u32 nodes, edges, contexts, patience_if_blocked, patience_if_running, padding;
};

struct node {
    u32 kind, target, first, count;
};

struct edge {
    u64 context, others;
    u16 operation;
    u8 waits, is_postponed;
    u32 next;
};

struct departure {
    u64 context;
    u32 reason, node, operation, seconds;
};

_Static_assert(sizeof(struct order) == SIZE_OF_ORDER && sizeof(struct node) == SIZE_OF_NODE &&
                   sizeof(struct edge) == SIZE_OF_EDGE && sizeof(struct departure) == SIZE_OF_DEPARTURE,
               "the structs differ from those of src/order.rs");
