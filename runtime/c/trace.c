// The file that the trace goes to. It is mapped, so it is whole however the process ends.

static char folder[PATH_MAX - 64];

static u64 trace_size(void) { return sizeof(struct trace) + (u64)plan.most_events * sizeof(struct event); }

// A twin that canary has not started keeps its trace in memory.
static struct trace *open_trace(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016lx-%d.trace", folder, now(), getpid());
    int file = *folder ? open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    void *start = MAP_FAILED;
    if (file >= 0 && ftruncate(file, trace_size()) == 0)
        start = mmap(NULL, trace_size(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0) close(file);
    if (start == MAP_FAILED) return reserve(trace_size());
    // Otherwise each first touch of a page reads ahead through the holes of the file.
    madvise(start, trace_size(), MADV_RANDOM);
    return start;
}

static void read_plan(void) {
    enum { ROOM = 1 << 20 };
    char path[PATH_MAX], *bytes = reserve(ROOM);
    snprintf(path, sizeof path, "%s/plan", folder);
    long length = *folder ? read_file(path, bytes, ROOM) : -1;
    if (length < (long)sizeof plan) return;
    memcpy(&plan, bytes, sizeof plan);
    points = (struct point *)(bytes + sizeof plan);
    plan.points = MIN(plan.points, (length - sizeof plan) / sizeof *points);
}

static inline u32 kind_of(u32 site) { return trace->sites[site].kind; }

// Appends the event of a cell, and gives its number. There is none past the limit.
static u32 append(u64 cell, u64 address, u64 value) {
    if (!plan.most_events || LOAD(trace->header.events) > plan.most_events) return UINT32_MAX;
    u32 number = ADD(trace->header.events, 1), time = time_in(cell);
    if (number >= plan.most_events) return UINT32_MAX;
    trace->events[number] =
        (struct event){address, value, time, time, site_in(cell), thread_in(cell), cell >> WAS_SHIFT & 3};
    return number;
}
