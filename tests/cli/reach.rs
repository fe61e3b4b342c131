//! What lies between the start of a real program and its faults: parsers, the system, and code that
//! is too long to run. Each program is decided by runs of slices alone.

use crate::project::Project;
use crate::slices::is_quiet_until;

/// A function that starts a worker, joins it and frees its job.
const JOB: &str = "static void *run(void *job) { ++*(int *)job; return 0; }
    static int work(void) { pthread_t t; int *job = malloc(4); pthread_create(&t, 0, run, job); pthread_join(t, 0); free(job); return 0; }
    ";
const NO_JOIN: [&str; 2] = ["pthread_join(t, 0);", ""];

#[test]
fn thirty_checks_whose_failure_only_the_caller_knows() {
    let source = JOB.to_owned()
        + "static int has_header(void) { if (rand() % 8 != 3) { srand(rand()); srand(rand()); return 0; } return 1; }
        #define NEXT if (!has_header()) return 1;
        #define TEN NEXT NEXT NEXT NEXT NEXT NEXT NEXT NEXT NEXT NEXT
        int main(void) { TEN TEN TEN return work(); }";
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:4");
}

#[test]
fn a_parser_whose_input_no_flip_can_guess() {
    let source = JOB.to_owned()
        + "static int is_valid(void) { unsigned a = rand(), b = rand(); if (a > 9) return 0; return b * b == 1369 ? 1 : 0; }
        static int parse(void) { if (is_valid()) return 1; return 0; }
        int main(void) { return parse() ? work() : 1; }";
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:4");
}

#[test]
fn long_loops_that_can_also_be_left_by_an_error() {
    let source = JOB.to_owned()
        + "struct coder { int left, error; unsigned sum; };
        static int step(struct coder *c) { c->sum = c->sum * 3 + 1; if (c->left < 0) c->error = 1; return !c->error; }
        static int encode(struct coder *c) { int ok; do { ok = step(c); if (!ok) { srand(1); break; } } while (ok && --c->left > 0); return ok; }
        #define NEXT coder.left = 100000000; ok &= encode(&coder);
        #define TEN NEXT NEXT NEXT NEXT NEXT NEXT NEXT NEXT NEXT NEXT
        int main(void) { static struct coder coder; int ok = 1; TEN TEN return ok ? work() : 1; }";
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:4");
}

#[test]
fn a_signal_that_one_thread_sends_to_another() {
    let source = "#include <signal.h>
        static int *job;
        static void *run(void *set) { int signal; sigwait(set, &signal); if (signal == 40) ++*job; return 0; }
        int main(void) { pthread_t t; static sigset_t set; sigaddset(&set, 40); job = malloc(4); pthread_create(&t, 0, run, &set);
            pthread_kill(t, 40); pthread_join(t, 0); free(job); }";
    is_quiet_until(source, NO_JOIN, "use-after-free a.c:6");
}

#[test]
fn a_reply_from_a_port_that_the_system_has_chosen() {
    let source = "#include <netdb.h>
        #include <stdio.h>
        #include <unistd.h>
        static int listener, *job;
        static void *run(void *p) { int peer = accept(listener, 0, 0); char byte; ++*job; write(peer, \"\", 1); return p; }
        int main(void) { struct sockaddr_in own = {AF_INET}; socklen_t size = sizeof own; struct addrinfo *found; char port[8], byte; pthread_t t;
            listener = socket(AF_INET, SOCK_STREAM, 0);
            if (bind(listener, (void *)&own, size) || listen(listener, 1) || getsockname(listener, (void *)&own, &size)) return 1;
            job = malloc(4); pthread_create(&t, 0, run, 0);
            sprintf(port, \"%d\", ntohs(own.sin_port));
            int client = socket(AF_INET, SOCK_STREAM, 0);
            if (getaddrinfo(\"localhost\", port, 0, &found) || connect(client, found->ai_addr, found->ai_addrlen)) return 1;
            read(client, &byte, 1);
            free(job); }";
    is_quiet_until(source, ["read(client, &byte, 1);", ""], "use-after-free a.c:8");
}

#[test]
fn a_sink_inside_a_call_that_is_too_long_to_run() {
    let source = "static int *row; static unsigned sum;
        static void filter(void) { for (unsigned i = 0; i < 100000000; i++) sum += i * sum; }
        #define TEN(call) call; call; call; call; call; call; call; call; call; call
        static void emit(void) { TEN(filter()); ++*row; }
        static void *run(void *p) { filter(); TEN(TEN(filter())); emit(); return p; }
        int main(void) { pthread_t t; row = malloc(4); pthread_create(&t, 0, run, 0); pthread_join(t, 0); free(row); }";
    is_quiet_until(source, NO_JOIN, "use-after-free a.c:7");
}

#[test]
fn a_cursor_that_another_threads_stub_may_have_moved_does_not_matter() {
    let source = "struct coder { char *cursor, *end; long left; };
        static struct coder coder; static int *job;
        static void encode(void) { for (int i = 0; i < 100000000; i++) coder.cursor = coder.cursor < coder.end ? coder.cursor + 1 : coder.end - 64; }
        static void *first(void *p) { encode(); return p; }
        static void *run(void *p) { *job = coder.end - coder.cursor; return p; }
        int main(void) { pthread_t s, t; coder.cursor = malloc(64); coder.end = coder.cursor + 64; job = malloc(4);
            pthread_create(&s, 0, first, 0); pthread_join(s, 0); coder.left = coder.end - coder.cursor;
            pthread_create(&t, 0, run, 0); pthread_join(t, 0); free(job); }";
    is_quiet_until(source, NO_JOIN, "use-after-free a.c:8");
}

#[test]
fn a_pointer_that_another_threads_stub_replaces_does_matter() {
    let source = "static int *buffer, *old; static unsigned sum;
        static void renew(void) { for (unsigned i = 0; i < 3000; i++) sum += i * sum; buffer = malloc(4); }
        static void *first(void *p) { renew(); return p; }
        static void *run(void *p) { ++*buffer; return p; }
        int main(void) { pthread_t s, t; old = buffer = malloc(4); pthread_create(&s, 0, first, 0); pthread_join(s, 0);
            pthread_create(&t, 0, run, 0); free(old); pthread_join(t, 0); }";
    is_quiet_until(source, ["sum; buffer = malloc(4);", "sum;"], "use-after-free a.c:7");
}

#[test]
fn a_count_in_a_hash_table_of_strings() {
    let source = "#include <string>
        #include <thread>
        #include <unordered_map>
        int main() { std::unordered_map<std::string, int> users{{\"job\", 1}}; int *job = new int;
            users[\"job\"]++;
            std::thread thread([job] { ++*job; });
            if (--users[\"job\"] <= 0) delete job;
            thread.join(); }";
    let findings = |source: &str| {
        Project::with("a.cc", source).canary("check a.cc --whole-steps 0 --format json").findings()
    };
    assert_eq!(findings(source), [""; 0]);
    assert_eq!(findings(&source.replace("users[\"job\"]++;", "")), ["use-after-free a.cc:6"]);
}

#[test]
fn an_error_path_that_was_first_taken_before_the_thread_started() {
    let source = "static int *job, has_thread; static pthread_t t;
        static void *run(void *p) { ++*job; return p; }
        static int step(int i) { if (rand() == 7) return -1; if (i == 40) has_thread = !pthread_create(&t, 0, run, 0); return 0; }
        int main(void) {
            job = malloc(4);
            for (int i = 0; i < 50; i++) if (step(i) < 0) { if (has_thread) pthread_join(t, 0); free(job); return 1; }
            pthread_join(t, 0);
        }";
    is_quiet_until(source, NO_JOIN, "use-after-free a.c:5");
}

#[test]
fn a_setting_that_is_tested_long_before_it_starts_a_thread() {
    let source = JOB.to_owned()
        + "int main(void) { int level = rand(); char *room = malloc(level); room[level] = 0; return level == 9 ? work() : 0; }";
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:4");
}

#[test]
fn a_file_that_the_program_writes_and_reads_back_as_a_stream() {
    let source = "#include <fcntl.h>
        #include <stdio.h>
        #include <unistd.h>
        static void *run(void *job) { ++*(int *)job; return 0; }
        int main(void) { pthread_t t; int *job = malloc(4), waits = 1, file = open(\"mode\", O_CREAT | O_TRUNC | O_WRONLY, 0600);
            write(file, &waits, 4); close(file);
            if (fread(&waits, 4, 1, fopen(\"mode\", \"r\")) != 1) return 1;
            pthread_create(&t, 0, run, job); if (waits) pthread_join(t, 0); free(job); }";
    is_quiet_until(source, ["waits = 1", "waits = 0"], "use-after-free a.c:7");
}

#[test]
fn work_that_only_a_signal_asks_for() {
    let source = "#include <signal.h>
        static volatile sig_atomic_t reloads; static int *settings;
        static void on_hangup(int number) { signal(number, on_hangup); reloads = 1; }
        static void *run(void *p) { return p + *settings; }
        int main(void) { pthread_t t; signal(SIGHUP, on_hangup); settings = calloc(1, 4); pthread_create(&t, 0, run, 0);
            pthread_join(t, 0); if (reloads) free(settings); }";
    is_quiet_until(source, NO_JOIN, "use-after-free a.c:7");
}

#[test]
fn an_object_whose_maker_is_too_long_to_run_keeps_its_count() {
    let source = "struct job { atomic_int references; unsigned sum; };
        static struct job *make(void) { struct job *job = calloc(1, sizeof *job); int tries = 0;
            #define TRY if (rand() & 1) tries++;
            #define TEN TRY TRY TRY TRY TRY TRY TRY TRY TRY TRY
            #define FORTY TEN TEN TEN TEN
            FORTY FORTY FORTY job->sum = tries; job->references = 1; return job; }
        static void drop(struct job *job) { if (--job->references <= 0) free(job); }
        static void *run(void *job) { ((struct job *)job)->sum++; drop(job); return 0; }
        int main(void) { pthread_t t; struct job *job = make(); job->references++; pthread_create(&t, 0, run, job); drop(job); pthread_join(t, 0); }";
    is_quiet_until(source, ["job->references++;", ""], "use-after-free a.c:11");
}

#[test]
fn a_table_of_functions_that_a_long_set_up_fills_only_for_some_inputs() {
    let source = JOB.to_owned()
        + "static int (*command)(void);
        #define TRY if (rand() & 1) tries++;
        #define TEN TRY TRY TRY TRY TRY TRY TRY TRY TRY TRY
        #define FORTY TEN TEN TEN TEN
        static int set_up(void) { int tries = 0; FORTY FORTY FORTY if (rand() == 5) command = work; return tries; }
        int main(void) { set_up(); return command ? command() : 1; }";
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:4");
}

/// A program that joins its worker only if `is_right()`, which `arithmetic` defines.
fn joins_if_right(arithmetic: &str) -> String {
    let main = "static void *run(void *job) { ++*(int *)job; return 0; }
        int main(void) { pthread_t t; int *job = malloc(4); pthread_create(&t, 0, run, job);
            if (is_right()) pthread_join(t, 0);
            free(job); }";
    format!("static int is_right(void); {main}\n{arithmetic}")
}

#[test]
fn wide_numbers_are_worked_out() {
    let source = joins_if_right(
        "typedef unsigned __int128 wide;
        static volatile wide key = (wide)7 << 70 | 9;
        static volatile __int128 less = -6;
        static int is_right(void) { wide square; volatile unsigned long word = -1ul;
            return key >> 64 == 448 && (key - 10) % 1000 == 967 && less / 2 == -3 && less < 0 && (long)(less >> 100) == -1
                && (wide)word * word >> 64 == -2ul && __builtin_mul_overflow(key, key, &square) && (double)less == -6; }",
    );
    is_quiet_until(&source, ["== 448", "== 449"], "use-after-free a.c:4");
}

#[test]
fn vectors_are_worked_out() {
    let source = joins_if_right(
        "typedef signed char bytes __attribute__((vector_size(16)));
        typedef int words __attribute__((vector_size(16)));
        typedef float floats __attribute__((vector_size(16)));
        static volatile bytes text = {1, 2, 3, 127, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, -16};
        static int is_right(void) { bytes more = text + 1, below = more < text; volatile int last = 15;
            more[9] = 42;
            bytes mixed = __builtin_shufflevector(more, below, 19, 9, 15, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3);
            words four = (words)text >> 8, turned = __builtin_shufflevector(four, four, 3, 2, 1, 0);
            floats halves = __builtin_convertvector(turned & 15, floats) / 2;
            return mixed[0] == -1 && mixed[1] == 42 && mixed[2] == -15 && mixed[last] == -128 && turned[3] == 0x7f0302
                && turned[0] < 0 && halves[1] == 5 && __builtin_elementwise_min(four, turned)[0] == four[3]; }",
    );
    is_quiet_until(&source, ["== 42", "== 43"], "use-after-free a.c:4");
}

#[test]
fn text_that_is_printed_and_read_back() {
    let source = joins_if_right(
        r#"#include <stdio.h>
        #include <string.h>
        static int is_right(void) { char text[8192], copy[8]; size_t length = rand() % 4;
            snprintf(text, 64, "ratio=%.2f\n", 0.5); memcpy(copy, text, length);
            return memchr(text, '\n', sizeof text) == text + 10 && strtod(text + 6, 0) == 0.5 && !memcmp(copy, text, length); }"#,
    );
    is_quiet_until(&source, ["== 0.5", "== 0.25"], "use-after-free a.c:4");
}

#[test]
fn a_float_that_is_read_from_text() {
    let source =
        joins_if_right(r#"static int is_right(void) { return strtof("0.05", 0) == 0.05f; }"#);
    is_quiet_until(&source, ["== 0.05f", "== 0.06f"], "use-after-free a.c:4");
}

#[test]
fn a_counter_of_an_earlier_loop_does_not_jump() {
    let source = joins_if_right(
        "static atomic_int ticks; static int size;
        static void spin(int laps) { for (int i = 0; i < laps; i++) atomic_store(&ticks, 0); }
        static int is_right(void) { spin(3000); size += 1; spin(1000000); return size == 1; }",
    );
    is_quiet_until(&source, ["size == 1", "size == 2"], "use-after-free a.c:4");
}

#[test]
fn a_guess_that_is_checked_at_the_start_passes_and_one_that_decides_the_join_is_a_doubt() {
    let source = r#"#include <fnmatch.h>
        static void *run(void *job) { ++*(int *)job; return 0; }
        int main(void) { pthread_t t; int *job = malloc(4), differs = fnmatch("*.c", "a.c", 0);
            if (differs) exit(1);
            int joins = !fnmatch("*.h", "a.h", 0);
            pthread_create(&t, 0, run, job);
            if (joins) pthread_join(t, 0);
            free(job); }"#;
    is_quiet_until(source, ["if (joins)", "if (0)"], "use-after-free a.c:5");
}

#[test]
fn a_guess_that_the_fault_does_not_need_is_no_doubt() {
    let source = joins_if_right(
        "static volatile long double key = 7; static int is_right(void) { if (key == 7) srand(1); return 1; }",
    );
    is_quiet_until(&source, ["return 1", "return 0"], "use-after-free a.c:4");
}

#[test]
fn a_stub_returns_only_what_its_function_can() {
    let source = joins_if_right(
        "static int flush(void) { if (rand() == 7) srand(1); return 2; }
        static int is_right(void) { for (int i = 0; i < 100000; i++) srand(i); return rand() ? flush() : 1; }",
    );
    is_quiet_until(&source, ["return 2", "return 0"], "use-after-free a.c:4");
}

#[test]
fn a_branch_on_a_guessed_result_is_not_up_to_the_inputs() {
    let source = joins_if_right(
        "static volatile long double key = 7; static int is_right(void) { return key == 7; }",
    );
    is_quiet_until(&source, ["key == 7", "rand()"], "use-after-free a.c:4");
}

#[test]
fn a_seed_that_is_hashed_until_it_is_not_zero() {
    let source = "use std::hash::{DefaultHasher, Hasher};
        fn main() { let (mut seed, mut tries) = (0, 0);
            while seed == 0 { let mut hasher = DefaultHasher::new(); hasher.write_usize(tries); tries += 1; seed = hasher.finish(); }
            let job = Box::new(seed); let at = &raw const *job as usize;
            let thread = std::thread::spawn(move || unsafe { *(at as *const u64) });
            thread.join().unwrap(); drop(job); }";
    let findings = |source: &str| {
        Project::with("a.rs", source).canary("check a.rs --whole-steps 0 --format json").findings()
    };
    assert_eq!(findings(source), [""; 0]);
    let early =
        source.replace("thread.join().unwrap(); drop(job);", "drop(job); thread.join().unwrap();");
    assert_eq!(findings(&early), ["use-after-free a.rs:5"]);
}

#[test]
fn a_parser_that_counts_atomically_after_a_thread_has_come_and_gone() {
    let source = JOB.to_owned()
        + "static atomic_int lines; static void *idle(void *p) { return p; }
        static int is_valid(void) { unsigned a = rand(), b = rand(); lines++; if (a > 9) return 0; return b * b == 1369 ? 1 : 0; }
        static int parse(void) { if (is_valid()) return 1; return 0; }
        int main(void) { pthread_t first; pthread_create(&first, 0, idle, 0); pthread_join(first, 0); return parse() ? work() : 1; }";
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:4");
}

#[test]
fn an_error_path_that_a_longjmp_leads_to() {
    let source = "#include <setjmp.h>
        static jmp_buf on_error; static pthread_t t; static int *job;
        static void *run(void *p) { ++*job; return p; }
        static void fail(void) { longjmp(on_error, 2); }
        int main(void) { job = malloc(4); pthread_create(&t, 0, run, 0);
            if (setjmp(on_error) == 2) { pthread_join(t, 0); free(job); return 1; }
            fail(); }";
    is_quiet_until(source, NO_JOIN, "use-after-free a.c:6");
}

#[test]
fn forty_calls_of_an_unknown_function_that_all_have_to_succeed() {
    let source = JOB.to_owned()
        + "#include <semaphore.h>
        int is_text(const char *); static sem_t texts, others;
        static void add(const char *name) { if (is_text(name) == 0) { sem_post(&others); return; } sem_post(&texts); }
        #define TEN add(\"a\"); add(\"b\"); add(\"c\"); add(\"d\"); add(\"e\"); add(\"f\"); add(\"g\"); add(\"h\"); add(\"i\"); add(\"j\");
        int main(void) { TEN TEN TEN TEN int count; sem_getvalue(&texts, &count); return count == 40 ? work() : 1; }";
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:4");
}

#[test]
fn a_wild_index_does_not_lead_into_another_object() {
    let source = "static char *row, *gone;
        static void *run(void *p) { long stride = random(); if (stride == 8) row[stride << 30] = 1; return p; }
        int main(void) { pthread_t t; row = malloc(4); gone = malloc(4);
            pthread_create(&t, 0, run, 0); free(gone); pthread_join(t, 0); }";
    is_quiet_until(source, ["row[stride << 30]", "gone[stride >> 1]"], "use-after-free a.c:5");
}

#[test]
fn a_handler_is_given_what_the_system_says_of_its_signal() {
    let source = "#include <semaphore.h>
        #include <signal.h>
        static sem_t asked; static int *job; static void *run(void *unused) { sem_wait(&asked); ++*job; return 0; }
        static void ask(int signal, siginfo_t *about, void *context) { if (!about || !context) abort(); sem_post(&asked); }
        int main(void) { pthread_t t; static struct sigaction action = {.sa_sigaction = ask, .sa_flags = SA_SIGINFO};
            sem_init(&asked, 0, 0); sigaction(SIGTERM, &action, 0); job = malloc(4); pthread_create(&t, 0, run, 0);
            pthread_join(t, 0); free(job); }";
    is_quiet_until(source, NO_JOIN, "use-after-free a.c:6");
}

#[test]
fn the_parts_of_a_known_path_are_worked_out() {
    let source = "#define _GNU_SOURCE\n#include <string.h>\n#include <libgen.h>\n".to_owned()
        + JOB
        + r#"static int is(char *(*part)(char *), const char *path, const char *wanted) { return !strcmp(part(strdup(path)), wanted); }
        static int splits(const char *path, const char *folder, const char *name) { return is(dirname, path, folder) && is(basename, path, name); }
        int main(void) {
            int all = splits("/usr/lib", "/usr", "lib") && splits("/usr//", "/", "usr") && splits("usr", ".", "usr")
                && splits("/", "/", "/") && splits("", ".", ".") && splits("a//b/", "a", "b");
            return all ? work() : 1;
        }"#;
    is_quiet_until(&source, NO_JOIN, "use-after-free a.c:7");
}
