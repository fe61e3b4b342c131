// Call stacks, and their numbers. Only frames of twins count, since only those can be named.

static struct module {
    u64 base, low, size, name;
} modules[MOST_MODULES];
static u32 module_count;

// What the trace need not have of a site.
static struct site_state {
    struct point *point;
    bool has_faulted;
} *site_states;

static struct numbered {
    u64 hash;
    u32 site;
} *site_table;
#define TABLE_SIZE (2 * MOST_SITES)
static bool sites_lock;
static u32 site_count = 1;

static inline const struct module *module_of(u64 pc) {
    for (u32 i = 0; i < module_count; i++)
        if (pc - modules[i].low < modules[i].size) return &modules[i];
    return NULL;
}

static u64 frame_of(u64 pc) {
    const struct module *module = module_of(pc);
    return module ? (u64)(module - modules) << MODULE_SHIFT | (pc - module->base) : 0;
}

static int add_module(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    const char *suffix = strstr(info->dlpi_name, ".twin.so");
    if (module_count > 0 && !suffix) return 0;
    struct module *module = &modules[module_count];
    char *path = trace->header.modules[module_count];
    u64 room = sizeof *trace->header.modules, low = UINT64_MAX, high = 0;
    if (suffix) snprintf(path, room, "%s", info->dlpi_name);
    else system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)path, room - 1);
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_X)) continue;
        low = MIN(low, part->p_vaddr);
        high = MAX(high, part->p_vaddr + part->p_memsz);
    }
    *module = (struct module){info->dlpi_addr, info->dlpi_addr + low, high - low, 0};
    for (const char *c = path; *c; c++) module->name = mix(module->name, *c);
    return ++module_count == MOST_MODULES;
}

struct stack {
    u64 pcs[MOST_FRAMES];
    u32 depth;
    // While unwinding, the frame that the stack is to start at.
    u64 first;
};

static SLOW u32 add_site(u64 hash, u32 kind, const u64 *pcs, u32 depth) {
    spin_lock(&sites_lock);
    u32 slot = hash % TABLE_SIZE, site = site_count;
    while (site_table[slot].hash && site_table[slot].hash != hash) slot = (slot + 1) % TABLE_SIZE;
    if (site_table[slot].hash || site == MOST_SITES) {
        spin_unlock(&sites_lock);
        return site_table[slot].hash == hash ? site_table[slot].site : 0;
    }
    struct site *new = &trace->sites[site];
    new->key = new->kind = kind;
    for (u32 i = 0; i < depth; i++) {
        const struct module *module = module_of(pcs[i]);
        new->frames[i] = frame_of(pcs[i]);
        if (module && i < KEY_FRAMES) new->key = mix(mix(new->key, module->name), pcs[i] - module->base);
    }
    for (u32 i = plan.points; i-- > 0;)
        if (points[i].key == new->key) site_states[site].point = &points[i];
    site_table[slot].site = site;
    STORE(site_table[slot].hash, hash);
    STORE(trace->header.sites, ++site_count);
    spin_unlock(&sites_lock);
    return site;
}

static inline u32 site_of(u32 kind, const u64 *pcs, u32 depth) {
    u64 hash = mix(kind, depth);
    for (u32 i = 0; i < depth; i++) hash = mix(hash, pcs[i]);
    hash |= (u64)1 << 63;
    for (u32 slot = hash % TABLE_SIZE;; slot = (slot + 1) % TABLE_SIZE) {
        u64 found = LOAD(site_table[slot].hash);
        if (found == hash) return site_table[slot].site;
        if (!found) return add_site(hash, kind, pcs, depth);
    }
}

// Follows frame pointers, which every twin keeps. Other code may leave anything there, so the walk
// stays within the thread's stack.
static u32 site_under(const struct thread *t, struct caller caller, u32 kind, u32 most) {
    struct stack stack;
    stack.depth = 0;
    for (u64 pc = caller.pc, *frame = caller.frame, *below = __builtin_frame_address(0);;) {
        if (module_of(pc)) stack.pcs[stack.depth++] = pc;
        bool is_frame = frame > below && is_in_stack(t, (u64)below) && is_in_stack(t, (u64)frame + 15);
        if (stack.depth == most || !is_frame || (u64)frame % 8) break;
        below = frame;
        pc = frame[1];
        frame = (u64 *)frame[0];
    }
    return site_of(kind, stack.pcs, stack.depth);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data) {
    struct stack *stack = data;
    u64 pc = _Unwind_GetIP(context);
    if (pc == stack->first) stack->first = 0;
    if (!stack->first && module_of(pc)) stack->pcs[stack->depth++] = pc;
    return stack->depth == MOST_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

// The whole stack. Where a library is the caller, only the slow way through its tables finds the
// frame that has called the library.
static u32 whole_site(const struct thread *t, struct caller caller, u32 kind) {
    if (module_of(caller.pc)) return site_under(t, caller, kind, MOST_FRAMES);
    struct stack stack = {.first = caller.pc};
    _Unwind_Backtrace(add_frame, &stack);
    return site_of(kind, stack.pcs, stack.depth);
}

static void set_up_sites(void) {
    site_table = reserve(TABLE_SIZE * sizeof *site_table);
    site_states = reserve(MOST_SITES * sizeof *site_states);
    trace->header.sites = site_count;
    dl_iterate_phdr(add_module, NULL);
}
