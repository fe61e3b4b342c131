// Tasks, for the stand-ins of pools. Each task is a thread, and a group is the tasks that one wait is for.

struct task {
    void (*run)(void *, void *);
    void *first, *second;
    size_t thread;
    struct task *next;
};

// It starts out as zeros.
struct group { struct task *newest; };

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define TAKE(place) __atomic_exchange_n(&(place), NULL, __ATOMIC_ACQUIRE)
// Threads that push are not ordered by that.
#define PUSH(list, node) \
    do (node)->next = __atomic_load_n(&(list), __ATOMIC_RELAXED); \
    while (!__atomic_compare_exchange_n(&(list), &(node)->next, node, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))

STAND_IN("canary.call_task", void call_task(struct task *task)) { task->run(task->first, task->second); }

STAND_IN("canary.task", void *run_task(struct task *task)) {
    call_task(task);
    return NULL;
}

STAND_IN("canary.start_task", void start_task(struct group *group, void *run, void *first, void *second)) {
    leave_to_runs();
    struct task *task = malloc(sizeof *task);
    *task = (struct task){run, first, second};
    spawn(&task->thread, run_task, task);
    PUSH(group->newest, task);
}

// A task may start more.
STAND_IN("canary.await_tasks", void await_tasks(struct group *group)) {
    for (struct task *task; (task = TAKE(group->newest));)
        for (; task; task = task->next) pthread_join(task->thread, NULL);
}
