//! `canary explore` and `--confirm`.

use std::fs;

use crate::cases::files;
use crate::project::{BUGGY, NONE, Project, Run};

pub const HEAD: &str = "#include <assert.h>\n#include <pthread.h>\n#include <stdatomic.h>\n#include <stdio.h>\n\
#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n#line 1\n";

pub fn explore(source: &str, flags: &str) -> Run {
    let arguments = ["explore", "a.c", "--format=json"].into_iter().chain(flags.split_whitespace());
    Project::with("a.c", format!("{HEAD}{source}")).canary_with(arguments)
}

fn runs(run: &Run) -> u64 {
    run.json()["summary"]["search"]["runs"].as_u64().unwrap()
}

pub fn is_complete(run: &Run) -> bool {
    run.json()["summary"]["search"]["complete"] == 1
}

pub fn confidence(run: &Run) -> String {
    run.json()["findings"][0]["confidence"].as_str().unwrap().to_owned()
}

/// The cases on which the command misses the bug, does not confirm it, or reports correct code.
fn wrong_cases(folders: &[&str], command: &[&str], is_meant: impl Fn(&str) -> bool) -> Vec<String> {
    let is_wrong = |file: &std::path::PathBuf| {
        let source = fs::read_to_string(file).unwrap();
        let report = Project::new()
            .canary_with([command, &[file.to_str().unwrap(), "--format=json"]].concat())
            .json();
        let (lines, findings) =
            (Vec::from_iter(source.lines()), report["findings"].as_array().unwrap());
        let is_hit = |finding: &serde_json::Value| {
            let marks = lines[finding["sink"]["line"].as_u64().unwrap() as usize - 1]
                .split_once("// expect:");
            finding["confidence"] == "confirmed"
                && marks.is_some_and(|marks| marks.1.contains(finding["rule"].as_str().unwrap()))
        };
        if source.contains("// expect:") {
            !findings.iter().any(is_hit)
        } else {
            !findings.is_empty()
        }
    };
    let name = |file: &std::path::PathBuf| file.file_name().unwrap().to_str().unwrap().to_owned();
    let all = folders.iter().flat_map(|folder| files(folder)).filter(|file| is_meant(&name(file)));
    all.filter(is_wrong).map(|file| name(&file)).collect()
}

#[test]
fn it_alone_decides_the_c_cases() {
    let command = ["explore", "--run-steps=20000000"];
    let wrong = wrong_cases(&["basic", "sync", "idiom", "races", "explore"], &command, |name| {
        name.ends_with(".c")
    });
    // Its one run takes more steps than this test has.
    assert_eq!(wrong, ["long_loop_bad.c"]);
}

#[test]
fn it_is_silent_on_scoped_threads_and_exceptions() {
    let is_meant =
        |name: &str| name.contains("_ok") && (name.contains("scope") || name.contains("exception"));
    assert_eq!(wrong_cases(&["cpp", "rust"], &["explore", "--run-steps=5000000"], is_meant), NONE);
}

#[test]
fn the_findings_of_the_cases_are_confirmed() {
    let wrong =
        wrong_cases(&["basic", "sync", "idiom", "cpp", "rust"], &["check", "--confirm"], |name| {
            name.contains("_bad")
        });
    assert_eq!(wrong, NONE);
}

#[test]
fn check_runs_the_executor_for_its_own_rules() {
    let command = ["check", "--rules=out-of-bounds,assertion-failure"];
    assert_eq!(wrong_cases(&["explore"], &command, |_| true), NONE);
}

#[test]
fn a_finding_that_no_run_reaches_keeps_its_level() {
    // The static side does not work out floats.
    let source =
        BUGGY.replace("free(block);", "volatile double half = 0.5; if (half * 3 > 2) free(block);");
    let run = Project::with("a.c", source).check("a.c --confirm --min-confidence possible");
    assert_ne!(confidence(&run), "confirmed");
    assert!(run.notes().contains("1 finding not reached by a run"), "{}", run.notes());
}

#[test]
fn arguments_standard_input_and_unknown_results_are_symbolic() {
    let source = r#"int __VERIFIER_nondet_int(void); unsigned probe(void); void __VERIFIER_assume(int);
int main(int argc, char **argv) {
    char line[8], table[10] = {0};
    int number = __VERIFIER_nondet_int();
    __VERIFIER_assume(number > 5);
    assert(number != 3);
    assert(number * 7 != 91);
    assert(argc < 3 || strcmp(argv[2], "--dangerous") != 0);
    if (read(0, line, 4) == 4) assert(line[0] != 'x' || line[3] != line[0] + 1);
    return table[probe() % 11];
}"#;
    let failures = [7, 8, 9].map(|line| format!("assertion-failure a.c:{line}"));
    assert_eq!(explore(source, "").findings(), failures);
    // Nothing says what `probe` can give.
    let all = explore(source, "--min-confidence possible").findings();
    assert_eq!(all, [&failures[..], &["out-of-bounds a.c:10".to_owned()]].concat());
    assert!(!explore(source, "--argument one --argument two").findings().contains(&failures[1]));
}

#[test]
fn it_computes_as_the_machine_does() {
    let source = r#"#include <stdarg.h>
static int sum(int count, ...) { va_list list; va_start(list, count); int all = 0; while (count--) all += va_arg(list, int); va_end(list); return all; }
static int order(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static _Thread_local int own = 5;
static void *worker(void *unused) { own++; return (void *)(long)own; }
int main(void) {
    volatile float third = 1.0f / 3; volatile unsigned word = 0x00f00001; volatile int large = 1 << 30;
    assert((int)(third * 10) == 3 && -third < 0 && (double)word == 15728641.0);
    assert(__builtin_clz(word) == 8 && __builtin_popcount(word) == 5 && __builtin_bswap32(word) == 0x0100f000);
    int product, numbers[] = {4, 1, 3, 2};
    assert(__builtin_mul_overflow(large, 2, &product) && sum(3, 1, 2, 3) == 6);
    qsort(numbers, 4, sizeof *numbers, order);
    assert(numbers[0] == 1 && numbers[1] == 2 && numbers[2] == 3 && numbers[3] == 4);
    char text[16], *copy = realloc(strdup("0x1f rest"), 32), *end;
    snprintf(text, 8, "%03d-%s", 7, "abcdef");
    assert(!strcmp(text, "007-abc") && strchr(text, '-') == text + 3 && strtol(copy, &end, 0) == 31 && *end == ' ');
    pthread_t thread; void *result;
    pthread_create(&thread, 0, worker, 0); pthread_join(thread, &result);
    assert(own == 5 && (long)result == 6);
    assert(!"the end");
}"#;
    assert_eq!(explore(source, "").findings(), ["assertion-failure a.c:20"]);
}

const COUNTERS: &str = "static atomic_int counts[3];
static void *worker(void *index) { for (int i = 0; i < 2; i++) counts[(long)index]++; return 0; }
int main(void) {
    pthread_t threads[2];
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], 0, worker, (void *)(INDEX));
    for (long i = 0; i < 2; i++) pthread_join(threads[i], 0);
}";

#[test]
fn it_makes_one_run_for_each_partial_order() {
    let [apart, together] = ["i", "0"].map(|index| COUNTERS.replace("INDEX", index));
    assert_eq!(runs(&explore(&apart, "")), 1);
    // Two pairs of updates have six orders.
    assert_eq!(runs(&explore(&together, "")), 6);
    assert!(runs(&explore(&apart, "--schedules every")) > 10);
}

#[test]
fn it_names_the_budget_that_ends_it() {
    let source = COUNTERS.replace("INDEX", "0");
    assert!(explore(&source, "").notes().contains("search is complete, after 6 runs"));
    assert!(
        explore(&source, "--runs 4")
            .notes()
            .contains("not complete, after 4 runs: the budget of runs")
    );
    assert!(
        explore("int main(void) { for (volatile long i = 0;; i++); }", "--run-steps 9000")
            .notes()
            .contains("budget of steps")
    );
}

#[test]
fn cutoffs_end_the_search_of_a_program_that_spins() {
    for flag in ["atomic_int", "volatile int"] {
        let source = format!("static {flag} ready; static atomic_int data;
static void *worker(void *unused) {{ while (!ready); assert(data == 1); return 0; }}
int main(void) {{ pthread_t thread; pthread_create(&thread, 0, worker, 0); data = 1; ready = 1; pthread_join(thread, 0); }}");
        let run = explore(&source, "--rules assertion-failure");
        assert!(run.findings().is_empty() && is_complete(&run), "{}", run.out);
        assert!(run.json()["summary"]["search"]["cutoff_events"].as_u64() > Some(0));
        let turned = source.replace("data = 1; ready = 1;", "ready = 1; data = 1;");
        assert_eq!(
            explore(&turned, "--rules assertion-failure").findings(),
            ["assertion-failure a.c:2"]
        );
    }
}

#[test]
fn a_wait_may_miss_its_signal_or_end_without_one() {
    let source = "static pthread_mutex_t lock; static pthread_cond_t changed; static int done;
static void *worker(void *unused) { pthread_mutex_lock(&lock); done = 1; pthread_cond_signal(&changed); pthread_mutex_unlock(&lock); return 0; }
int main(void) {
    pthread_t thread; pthread_create(&thread, 0, worker, 0); pthread_mutex_lock(&lock);
    TEST pthread_cond_wait(&changed, &lock);
    assert(done); pthread_mutex_unlock(&lock); pthread_join(thread, 0);
}";
    let findings = |test| explore(&source.replace("TEST", test), "").findings();
    assert_eq!(findings("while (!done)"), NONE);
    assert_eq!(findings("if (!done)"), ["assertion-failure a.c:6"]);
    assert_eq!(findings(""), ["deadlock a.c:5", "assertion-failure a.c:6"]);
}

const NOISY: &str = "static atomic_int statistics, next; static int slots[2]; void report(int);
static void *worker(void *unused) {
    for (int i = 0; i < 3; i++) statistics++;
    if (next < 2) slots[next++ + 1] = 1;
    return 0;
}
int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, worker, 0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}";

#[test]
fn directed_scheduling_switches_only_where_it_matters() {
    let source = NOISY.replace("next < 2", "next < 1");
    let all = runs(&explore(&source, "--rules out-of-bounds"));
    for way in ["one", "common", "singletons"] {
        let run = explore(&source, &format!("--rules out-of-bounds --schedules {way}"));
        assert_eq!(run.findings(), ["out-of-bounds a.c:4"], "{way}");
        assert!(runs(&run) * 3 < all && !is_complete(&run), "{way}: {} of {all}", runs(&run));
    }
}

#[test]
fn the_arguments_of_a_target_matter() {
    let source = NOISY
        .replace("statistics++", "report(statistics++)")
        .replace("if (next < 2) slots[next++ + 1] = 1;", "");
    assert_eq!(runs(&explore(&source, "--schedules one")), 1);
    assert!(runs(&explore(&source, "--schedules one --target report")) > 10);
    explore(&source, "--target reprot")
        .fails_with(&["no program reaches a function named `reprot`"]);
}

#[test]
fn a_run_past_an_unknown_function_is_only_possible() {
    let source = "void settle(int *); static void *worker(void *block) { settle(block); *(int *)block = 1; return 0; }
int main(void) { pthread_t thread; int *block = calloc(1, 4); pthread_create(&thread, 0, worker, block); settle(block); free(block); }";
    assert_eq!(explore(source, "").findings(), NONE);
    let run = explore(source, "--min-confidence possible");
    assert!(run.json()["findings"][0]["doubts"][0].as_str().unwrap().contains("`settle`"));
}

#[test]
fn what_a_stand_in_makes_up_fails_no_assertion() {
    let source = "#include <cassert>\n#include <string>\nint main() { std::string text = \"a\"; text += \"bc\"; assert(text[2] == 'c'); }";
    assert_eq!(
        Project::with("a.cpp", source).canary("explore a.cpp --format=json").findings(),
        NONE
    );
}

const SERVER: &str = "struct session { pthread_mutex_t lock; int *buffer; };
static const int sizes[2] = {1, 2}; static int limit = 2;
static int size_of(int kind) { assert(limit == 2); return sizes[kind]; }
static void close_session(struct session *own) { pthread_mutex_lock(&own->lock); free(own->buffer); own->buffer = 0; pthread_mutex_unlock(&own->lock); }
static void write_session(struct session *own) { if (own->buffer) { pthread_mutex_lock(&own->lock); *own->buffer = 1; pthread_mutex_unlock(&own->lock); } }
static void write_spare(struct session *own) { if (own->buffer) *own->buffer = 1; }
int main(void) {
    struct session *own = calloc(1, sizeof *own), *spare = calloc(1, sizeof *spare);
    own->buffer = malloc(4); spare->buffer = malloc(8);
    write_session(own); write_spare(spare); close_session(own);
    return size_of(0) + size_of(1);
}";

#[test]
fn a_run_from_a_context_is_constrained_and_not_confirmed() {
    let run = explore(SERVER, "--from close_session --from write_session --rules null-dereference");
    assert_eq!(
        (run.findings(), confidence(&run)),
        (vec!["null-dereference a.c:5".to_owned()], "likely".to_owned())
    );
    // The two are never given one object, nothing changes `limit`, and `kind` is 0 or 1.
    assert_eq!(explore(SERVER, "--from close_session --from write_spare").findings(), NONE);
    assert_eq!(explore(SERVER, "--from size_of").findings(), NONE);
    assert_eq!(
        explore(&SERVER.replace("size_of(1)", "size_of(rand())"), "--from size_of").findings(),
        ["out-of-bounds a.c:3"]
    );
    explore(SERVER, "--from absent").fails_with(&["`absent`"]);
}

#[test]
fn a_library_needs_no_main_for_a_context() {
    let source = "static int table[4]; int at(int index) { return index <= 4 && index >= 0 ? table[index] : 0; }";
    assert_eq!(explore(source, "--from at").findings(), ["out-of-bounds a.c:1"]);
    explore(source, "--from at --rules taint-flow").fails_with(&["does not look for taint-flow"]);
}

#[test]
fn a_cutoff_hides_no_race() {
    // The store changes nothing, so the state after it has been seen before.
    let source = "static int *_Atomic slot;
static void *fill(void *unused) { slot = calloc(1, 4); return 0; }
static void *drain(void *unused) { free(atomic_exchange(&slot, 0)); return 0; }
int main(void) {
    pthread_t thread; pthread_create(&thread, 0, fill, 0); pthread_create(&thread, 0, drain, 0);
    if (slot) *slot = 0;
    pthread_join(thread, 0);
}";
    assert_eq!(explore(source, "--rules use-after-free").findings(), ["use-after-free a.c:6"]);
}
