//! A correct case with no `_bad` file beside it has an edit here that makes it faulty. So its silence says something.

use std::fs;
use std::path::{Path, PathBuf};

use crate::cases::{files, said_in};
use crate::project::{Project, ROOT};

/// The file, the text to replace, the faulty text, and the rule that must then report.
#[rustfmt::skip]
const EDITS: &[[&str; 4]] = &[
    ["correct/error_path_frees_next_session_ok.c", "spawn(serve, s);", "spawn(serve, s); s->fd++;", "use-after-free"],
    ["correct/flag_set_before_threads_ok.c", "    init();\n", "", "data-race"],
    ["correct/header_allocator_ok.c", "{ set->count++; }", "{ set->count++; sections->context++; }", "data-race"],
    ["correct/join_under_reassigned_flag_ok.c", "                pthread_join(thread, NULL);\n", "", "null-dereference"],
    ["correct/joins_main_thread_ok.c", "pthread_join(main_thread, NULL);", "", "data-race"],
    ["correct/one_thread_per_role_ok.c", "push(all, CLIENT)", "push(all, REPORTER)", "data-race"],
    ["correct/ring_slot_is_set_ok.c", "ring_get(from_worker);", "", "use-after-free"],
    ["correct/setup_before_first_job_ok.c", "ring_get(go);", "", "null-dereference"],
    ["correct/virtual_call_ok.cpp", "void execute() { search(); }", "void execute() { walk(); }", "data-race"],
    ["executed/dynamic_cast_ok.cpp", "dynamic_cast<", "static_cast<", "out-of-bounds"],
    ["executed/fgets_strcspn_ok.c", "sizeof line, stdin", "2 * sizeof line, stdin", "out-of-bounds"],
    ["executed/getopt_optind_ok.c", "argc < 1 ||", "options[argc].val ||", "out-of-bounds"],
    ["executed/random_ok.c", "lrand48() % 8", "lrand48() % 9", "out-of-bounds"],
    ["executed/strftime_length_ok.c", "char line[256];", "char line[256]; line[argc + 255] = 0;", "out-of-bounds"],
    ["executed/string_keys_ok.cpp", "new int(2)", "table[\"left\"]", "use-after-free"],
    ["executed/thread_local_dtor_ok.cpp", "~R(){--live;}", "~R(){}", "assertion-failure"],
    ["runtimes/coroutine_lazy_ok.cpp", "    worker.join();\n    later.handle.resume();", "    later.handle.resume();\n    worker.join();", "use-after-free"],
    ["runtimes/library_lock_ok.c", "    clients++;\n    CRYPTO_THREAD_unlock(locks[1]);", "    CRYPTO_THREAD_unlock(locks[1]);\n    clients++;", "data-race"],
    ["rust/safe_arc_mutex_ok.rs", "    for dock in docks {", "    let _held = inventory.lock().unwrap();\n    for dock in docks {", "deadlock"],
    ["rust/safe_channels_ok.rs", "if records.send(record).is_err() {", "let sent = &raw const *record; if records.send(record).is_err() || unsafe { (*sent).values.is_empty() } {", "use-after-free"],
    ["rust/safe_hashmap_cache_ok.rs", "pages.shrink_to_fit();", "self.pages.write().unwrap().shrink_to_fit();", "deadlock"],
    ["rust/safe_pipeline_ok.rs", "batches.send(current).unwrap();", "let sent = current.as_ptr(); batches.send(current).unwrap(); println!(\"{}\", unsafe { (*sent).amount + 1 });", "use-after-free"],
    ["rust/safe_scoped_chunks_ok.rs", "        counters.into_iter()", "        let _held = buckets.lock().unwrap();\n        counters.into_iter()", "deadlock"],
    ["rust/safe_thread_pool_ok.rs", "journal.lock().unwrap().push(title);", "journal.lock().unwrap().insert(journal.lock().unwrap().len(), title);", "deadlock"],
    ["semantics/asm_output_ok.c", "    return pthread_join", "    slot = NULL;\n    return pthread_join", "null-dereference"],
    ["semantics/cas_failure_acquire_ok.c", "memory_order_acquire", "memory_order_relaxed", "data-race"],
    ["semantics/dynamic_cast_fails_ok.cpp", "new Data;", "new Quit;", "use-after-free"],
    ["semantics/empty_write_ok.c", "pending.size = 1;", "pending.size = 1;\n    pending.size = 1;", "null-dereference"],
    ["semantics/eventfd_handoff_ok.c", "eventfd(0, 0)", "eventfd(1, 0)", "use-after-free"],
    ["semantics/fetch_max_ok.c", "(&stage, 1,", "(&stage, 0,", "double-free"],
    ["semantics/fetch_max_ok.rs", "fetch_max(1,", "fetch_max(0,", "double-free"],
    ["semantics/formatted_mode_ok.c", "\"sync\",1", "\"async\",1", "use-after-free"],
    ["semantics/getenv_twice_ok.c", "if(getenv(\"APP_STATS\")) ++", "if(getenv(\"APP_DEBUG\")) ++", "null-dereference"],
    ["semantics/idle_routine_ok.c", "static void *nest() {", "int count; static void *nest() { count++;", "data-race"],
    ["semantics/join_unless_self_ok.cpp", "get_id() != std", "get_id() == std", "use-after-free"],
    ["semantics/qsort_moves_ok.c", "*late = 2;", "*late = 0;", "use-after-free"],
    ["semantics/robust_owner_dead_ok.c", "PTHREAD_MUTEX_ROBUST", "PTHREAD_MUTEX_STALLED", "deadlock"],
    ["semantics/self_joined_ok.c", "pthread_join(first, NULL);", "", "use-after-free"],
    ["semantics/sigwait_handoff_ok.c", "sigwait(&set, &number);", "", "use-after-free"],
    ["semantics/string_map_keys_ok.cpp", "delete s.at(\"job2\"); a.join(); delete s.at(\"job1\");", "delete s.at(\"job1\"); a.join(); delete s.at(\"job2\");", "use-after-free"],
    ["semantics/timedwait_codes_ok.c", "error_code != ETIMEDOUT", "error_code == ETIMEDOUT", "use-after-free"],
    ["semantics/trylock_own_mutex_ok.c", "trylock(&lock) == 0", "trylock(&lock) != 0", "use-after-free"],
];

#[test]
fn each_correct_case_has_a_faulty_twin_or_an_edit() {
    let folders = fs::read_dir(Path::new(ROOT).join("tests/cases")).unwrap();
    let all = folders.flat_map(|folder| files(folder.unwrap().file_name().to_str().unwrap()));
    let is_alone = |file: &PathBuf| {
        !Path::new(&file.to_str().unwrap().replace("_ok.", "_bad.")).exists()
            && !EDITS.iter().any(|edit| file.ends_with(edit[0]))
    };
    assert_eq!(Vec::from_iter(all.filter(is_alone)), [] as [PathBuf; 0]);
}

#[test]
fn each_edit_is_reported() {
    for [case, right, wrong, rule] in EDITS {
        let file = Path::new(ROOT).join("tests/cases").join(case);
        let (folder, name) = case.split_once('/').unwrap();
        let project = Project::with(name, fs::read(&file).unwrap());
        project.edit(name, right, wrong);
        let confirm = if ["executed", "semantics"].contains(&folder) { "--confirm" } else { "" };
        let flags = said_in(&file, "// flags:").join(" ");
        let found =
            project.check(&format!("{name} --rules {rule} {confirm} -- {flags}")).findings();
        assert!(found.iter().any(|each| each.starts_with(rule)), "{case}: {found:?}");
    }
}
