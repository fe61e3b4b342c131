// The compiled part of Boost.Thread. Its locks are in its headers. A `boost::thread` is a `shared_ptr` to its data,
// whose third virtual function runs the task. No thread is ever interrupted.

int pthread_tryjoin_np(size_t, void **);

#define BOOST_HANDLE(data) WORD(data, 40)

// A control block has the count of owners after its vtable, whose third function destroys the object.
static void boost_release(void *control) {
    if (ADD(AT(int, control, 8), -1) == 1) VIRTUAL(control, 2);
}

STAND_IN("canary.boost_thread", void *boost_run(void **shared)) {
    VIRTUAL(shared[0], 2);
    boost_release(shared[1]);
    return NULL;
}

STAND_IN("_ZN5boost6thread21start_thread_noexceptEv", bool boost_start(void **thread)) {
    void **shared = malloc(16);
    shared[0] = thread[0], shared[1] = thread[1];
    ADD(AT(int, thread[1], 8), 1);
    spawn(&BOOST_HANDLE(thread[0]), boost_run, shared);
    return true;
}
ALSO("_ZN5boost6thread21start_thread_noexceptERKNS_17thread_attributesE", "_ZN5boost6thread21start_thread_noexceptEv", boost_start_with);

STAND_IN("_ZN5boost6thread6detachEv", void boost_detach(void **thread)) {
    void *control = thread[1];
    thread[0] = thread[1] = NULL;
    if (control) boost_release(control);
}

STAND_IN("_ZN5boost6thread13join_noexceptEv", bool boost_join(void **thread)) {
    if (!thread[0]) return false;
    pthread_join(BOOST_HANDLE(thread[0]), NULL);
    boost_detach(thread);
    return true;
}

STAND_IN("_ZN5boost6thread26do_try_join_until_noexceptERKNS_6detail23mono_platform_timepointERb",
         bool boost_try_join(void **thread, void *deadline, bool *has_joined)) {
    if (!thread[0]) return false;
    *has_joined = pthread_tryjoin_np(BOOST_HANDLE(thread[0]), NULL) == 0;
    if (*has_joined) boost_detach(thread);
    return true;
}

STAND_IN("_ZN5boost6threadC1Ev", void boost_no_thread(void **thread)) { thread[0] = thread[1] = NULL; }
ALSO("_ZN5boost6threadC2Ev", "_ZN5boost6threadC1Ev", boost_no_base_thread);
STAND_IN("_ZNK5boost6thread8joinableEv", bool boost_is_joinable(void **thread)) { return thread[0]; }
STAND_IN("_ZN5boost6thread13native_handleEv", size_t boost_handle(void **thread)) { return thread[0] ? BOOST_HANDLE(thread[0]) : 0; }
STAND_IN("_ZN5boost6thread20hardware_concurrencyEv", unsigned boost_processors(void)) { return 2; }
STAND_IN("_ZN5boost6detail23get_current_thread_dataEv", void *boost_own_data(void)) { return NULL; }
STAND_IN("_ZN5boost11this_thread18interruption_pointEv", void boost_go_on(void)) {}
STAND_IN("_ZN5boost6detail16thread_data_baseD2Ev", void boost_end_data(void *data)) {}

// What the thread would do next is not followed.
STAND_IN("_ZN5boost6thread9interruptEv", void boost_interrupt(void **thread)) { give_up(); }
