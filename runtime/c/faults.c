// Tells that an access is a fault, and which other thread has a part in it.

static void report_freed(struct thread *t, u64 start, u32 fault, u32 site);

static bool faults_lock, is_stopping;

// The faulting thread waits until a debugger has attached to that very thread, and then stops under it.
// Any sooner, the trap would end the process.
static void stop_for_debugger(void) {
    if (__atomic_test_and_set(&is_stopping, __ATOMIC_SEQ_CST)) return;
    system_call(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0);
    STORE(trace->header.stopped, getpid());
    while (!process_status("TracerPid:", 10)) pause_for(10000);
    raise(SIGTRAP);
    STORE(is_stopping, false);
}

static bool is_same_fault(const struct fault *known, u32 kind, u32 count, const struct deed *deeds) {
    if (known->kind != kind || known->count != count) return false;
    for (u32 i = 0; i < count; i++)
        if (trace->sites[known->deeds[i].site].frames[0] != trace->sites[deeds[i].site].frames[0]) return false;
    return true;
}

static void report(u32 kind, u32 count, const struct deed *deeds) {
    struct header *header = &trace->header;
    spin_lock(&faults_lock);
    // Races must leave room for what they lead to.
    bool is_new = header->faults < (kind == FAULT_RACE ? MOST_FAULTS * 3 / 4 : MOST_FAULTS);
    for (u32 i = 0; is_new && i < header->faults; i++)
        is_new = !is_same_fault(&header->fault_list[i], kind, count, deeds);
    if (is_new) {
        struct fault *fault = &header->fault_list[header->faults++];
        fault->count = count;
        memcpy(fault->deeds, deeds, count * sizeof *deeds);
        STORE(fault->kind, kind);
    }
    spin_unlock(&faults_lock);
    if (kind == plan.stop_at) stop_for_debugger();
}

static bool may_race(u32 kind) { return (OP(kind) == OP_READ || writes(kind)) && !(kind & IS_ASSEMBLY); }

static void report_races(struct thread *t, const struct access *access) {
    if (!may_race(access->kind)) return;
    struct deed source = {0};
    spin_lock(&holds_lock);
    EACH_THREAD(other) {
        const struct hold *held = &other->hold;
        if (other == t || !held->is_on || held->fault || !may_race(held->kind)) continue;
        bool conflicts = (writes(held->kind) || writes(access->kind)) && !(held->kind & access->kind & IS_ATOMIC);
        if (conflicts && overlap(held->address, held->size, access->address, access->size))
            source = deed_of(other, PART_SOURCE, held->site);
    }
    spin_unlock(&holds_lock);
    if (!source.part) return;
    u32 site = whole_site(t, access->caller, access->kind);
    report(FAULT_RACE, 2, (struct deed[]){source, deed_of(t, PART_SINK, site)});
}

// The deed of another thread that has left this bad pointer, or that is held just before it sets it.
static struct deed source_of_load(const struct thread *t, const struct bad_load *load, u64 since) {
    EACH_THREAD(other) {
        const struct hold *held = &other->hold;
        if (other != t && held->is_on && writes(held->kind) && overlap(held->address, held->size, load->address, 8))
            return deed_of(other, PART_LATE_SOURCE, held->site);
    }
    u64 write = cells_of(load->address)->write;
    if (!is_others(t, write)) return (struct deed){0};
    bool is_late = (since != UNKNOWN && write != since) || load->value == UNINITIALIZED;
    struct thread *writer = threads[thread_in(write)];
    // A thread that has made way since has the whole stack of its write.
    bool has_stack = writer->written_site && writer->written == load->address;
    return deed_of(writer, is_late ? PART_LATE_SOURCE : PART_SOURCE, has_stack ? writer->written_site : site_in(write));
}

// The thread is about to go through a null or uninitialised pointer, which is among the last that it
// has loaded. The source is the other thread that has written the pointer's place, or is yet to. To
// see the second, the others get to run on for a moment. Failing that it is the thread that was held,
// or none. But then the fault counts only if no hold has made a wait time out.
static void report_wild(struct thread *t, u64 value, u32 site) {
    enum { ROOM = COUNT(t->bad_loads) };
    u64 before[ROOM];
    u32 fault = value ? FAULT_UNINITIALIZED : FAULT_NULL;
    struct deed deeds[] = {{0}, deed_of(t, PART_SINK, site)};
    bool is_loaded = false, may_count = !LOAD(has_hold_timed_out);
    EACH_THREAD(other)
        if (other->hold.is_on && other->hold.site && !other->hold.leads) deeds[0] = deed_of(other, PART_LATE_SOURCE, other->hold.site);
    for (int round = 0; round < 2; round++) {
        for (u32 age = 1; age <= MIN(t->bad_load_count, ROOM); age++) {
            u32 slot = (t->bad_load_count - age) % ROOM;
            const struct bad_load *load = &t->bad_loads[slot];
            if (load->value != value) continue;
            struct deed source = source_of_load(t, load, round ? before[slot] : UNKNOWN);
            before[slot] = cells_of(load->address)->write;
            is_loaded = true;
            if (source.part) return report(fault, 2, (struct deed[]){source, deeds[1]});
        }
        if (round == 0 && thread_count() > 2) make_way(t, ENDS_PROCESS, 20000, 200000);
    }
    if (is_loaded && may_count) deeds[0].part ? report(fault, 2, deeds) : report(fault, 1, deeds + 1);
}

// The stack of a thread that has ended may be unmapped, and its addresses given to something else.
// Its thread-local `self` lies in the same mapping, and tells.
static bool has_stack(struct thread *t) {
    u8 is_resident;
    return system_call(SYS_mincore, (u64)t->self & ~4095ul, 1, (long)&is_resident, 0) == 0 && *t->self == t;
}

static void report_ended(struct thread *t, const struct access *access) {
    u64 start = start_of_poisoned(access->address, ENDED);
    for (u32 id = thread_count(); id-- > 1;) {
        struct thread *owner = LOAD(threads[id]);
        if (!owner || !is_in_stack(owner, start) || !has_stack(owner)) continue;
        u32 source = site_of(OP_SCOPE_END, remains_of(start), 1), sink = whole_site(t, access->caller, access->kind);
        return report(FAULT_USE_AFTER_SCOPE, 2,
                      (struct deed[]){deed_of(owner, PART_SOURCE, source), deed_of(t, PART_SINK, sink)});
    }
    *poison_of(access->address) = FINE;
}

// The access is to memory that is poisoned or watched. Gives whether that memory is there at all.
static SLOW bool examine(struct thread *t, u32 site, const struct access *access) {
    u64 address = access->address;
    u8 state = *poison_of(address) & ~WATCHED;
    bool is_null = address < WILD_REACH, is_wild = is_null || address - (UNINITIALIZED - WILD_REACH) < 2 * WILD_REACH;
    if (is_wild) {
        // A library function may take null. If it does not, the signal's handler has the say.
        if (OP(access->kind) != OP_USE)
            report_wild(t, is_null ? 0 : UNINITIALIZED, whole_site(t, access->caller, access->kind));
        t->has_crashed = OP(access->kind) != OP_USE;
        return false;
    }
    if (state == FINE || state == WILD) {
        report_races(t, access);
    } else if (state >= ENDED_START && is_in_stack(t, address)) {
        // A frame of code that has no hooks lies there now.
        *poison_of(address) = FINE;
    } else if (!site_states[site].has_faulted) {
        site_states[site].has_faulted = true;
        if (state >= ENDED_START) report_ended(t, access);
        else report_freed(t, start_of_poisoned(address, FREED), FAULT_USE_AFTER_FREE, whole_site(t, access->caller, access->kind));
    }
    return true;
}

// What every operation on memory does first. Gives whether that memory is there.
static inline bool approach(struct thread *t, u32 site, const struct access *access, bool is_visit) {
    settle(t);
    if (*poison_of(access->address) && !examine(t, site, access)) return false;
    if (is_visit && visit(t, site, access) && *poison_of(access->address) && !t->hold.fault) examine(t, site, access);
    return true;
}

// A library has gone through a bad pointer. On x86-64, the address of an uninitialised one is not told.
static void on_crash(int signal_number, siginfo_t *info, void *context) {
    (void)context;
    struct thread *t = info->si_code > 0 && !self->has_crashed ? self : &nobody;
    if (t != &nobody && ((u64)info->si_addr < WILD_REACH || (u64)info->si_addr >> 47)) {
        t->busy = 1;
        bool is_null = info->si_code != SI_KERNEL && (u64)info->si_addr < WILD_REACH;
        report_wild(t, is_null ? 0 : UNINITIALIZED, whole_site(t, (struct caller){0}, OP_USE));
    }
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void set_up_faults(void) {
    struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigaction(SIGSEGV, &action, NULL);
}
