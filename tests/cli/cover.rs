//! `canary cover`, and `canary run --enforce`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::project::{Project, ROOT, Run};

const HEADERS: &str = "#include <pthread.h>\n#include <semaphore.h>\n#include <stdatomic.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <time.h>\n#include <unistd.h>\n";

/// A program in `a.c`, whose `input` is its argument.
fn two_threads(globals: &str, first: &str, second: &str, end: &str) -> Project {
    let text = format!(
        "{HEADERS}static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER; static pthread_cond_t c = PTHREAD_COND_INITIALIZER;
        #define LOCKED(work) do {{ pthread_mutex_lock(&m); work; pthread_mutex_unlock(&m); }} while (0)
        static int input; {globals}
        static void *first(void *unused) {{
            {first} return 0; }}
        static void *second(void *unused) {{
            {second} return 0; }}
        int main(int argc, char **argv) {{
            input = argc > 1 ? atoi(argv[1]) : 0;
            pthread_t one, other;
            pthread_create(&one, 0, first, 0);
            pthread_create(&other, 0, second, 0);
            pthread_join(one, 0);
            pthread_join(other, 0);
            {end} return 0; }}"
    );
    Project::with("a.c", text)
}

fn benchmark(name: &str) -> Project {
    Project::with(name, fs::read(format!("{ROOT}/benchmarks/cover/{name}")).unwrap())
}

struct Set {
    run: Run,
    file: Value,
}

impl Set {
    fn of(project: &Project, flags: &str) -> Self {
        let run = project.canary(&format!("cover --output=set.json --format=json {flags}"));
        assert!(run.code < 2, "{}", run.err);
        Self {
            run,
            file: serde_json::from_slice(&fs::read(project.path("set.json")).unwrap()).unwrap(),
        }
    }

    /// For a program that is complete and has no finding.
    #[track_caller]
    fn quiet(project: &Project, flags: &str) -> Self {
        let set = Self::of(project, flags);
        assert_eq!(
            (set.run.code, &set.file["complete"]),
            (0, &Value::Bool(true)),
            "{}",
            set.run.out
        );
        set
    }

    /// How many schedules each epoch has.
    fn sizes(&self) -> Vec<usize> {
        self.file["epochs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|epoch| epoch["schedules"].as_array().unwrap().len())
            .collect()
    }

    fn constraints(&self, epoch: usize) -> BTreeSet<&str> {
        self.file["epochs"][epoch]["schedules"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| each["constraint"].as_str().unwrap())
            .collect()
    }
}

fn enforce(project: &Project, arguments: &str) -> Run {
    let arguments = arguments.split_whitespace().map(|word| format!(" --argument {word}"));
    project.canary(&format!("run --enforce=set.json --timeout=5{}", String::from_iter(arguments)))
}

#[track_caller]
fn prints(project: &Project, arguments: &str, wanted: &str) {
    let run = enforce(project, arguments);
    assert_eq!((run.code, run.out.trim()), (0, wanted), "{}", run.err);
}

#[track_caller]
fn fails(run: &Run, words: &str) {
    assert!(run.code == 2 && run.err.contains(words), "{}: {}", run.code, run.err);
}

/// Records a build of the program, and runs the script plainly and then enforced.
fn both_ways(name: &str, script: &str) -> [String; 2] {
    let project = benchmark(name);
    let compiler = if name.ends_with(".cpp") { "clang++-22" } else { "clang-22" };
    project.shell(&format!("canary build -- {compiler} -O2 -pthread {name} -lm -o program"));
    Set::quiet(&project, "--runs=20");
    project.write("script", script);
    ["sh script", "canary run --enforce set.json -- sh script"]
        .map(|command| project.shell(command).out)
}

#[test]
fn the_figure_of_the_thesis_has_two_schedules() {
    let project = benchmark("figure.c");
    let set = Set::quiet(&project, "figure.c");
    assert_eq!(set.sizes(), [2]);
    assert_eq!(set.constraints(0), BTreeSet::from(["atoi != 0", "atoi == 0"]));
    prints(&project, "0", "a0 a1 a2 a3 a4");
    prints(&project, "-7", "b0 b1 b2 b3 b4");
    // Its own early exit fits any schedule.
    assert_eq!(enforce(&project, "").code, 2);
    assert_eq!(enforce(&project, "").err, "");
}

#[test]
fn a_loop_of_known_length_needs_no_epoch_and_one_of_unknown_length_has_one() {
    let sizes = |bound: &str| {
        let work = format!("for (int i = 0; i < {bound}; i++) LOCKED(sum++);");
        Set::quiet(&two_threads("static int sum;", &work, "", ""), "a.c").sizes()
    };
    assert_eq!(sizes("5"), [1]);
    assert_eq!(sizes("input").len(), 2);
}

#[test]
fn a_branch_parts_schedules_only_if_it_decides_a_step() {
    let sizes =
        |work: &str| Set::quiet(&two_threads("static int sum;", work, "", ""), "a.c").sizes();
    assert_eq!(sizes("LOCKED(if (input > 3) sum++; else sum--);"), [1]);
    assert_eq!(sizes("if (input > 3) abort();\n LOCKED(sum++);"), [1]);
    assert_eq!(sizes("if (input > 3) LOCKED(sum++);"), [2]);
}

#[test]
fn fork_and_join_has_a_schedule_for_each_number_of_threads_up_to_the_bound() {
    let project = benchmark("walks.cpp");
    let set = Set::quiet(&project, "walks.cpp --threads=3");
    assert_eq!(set.sizes(), [3]);
    assert!(
        set.run.out.contains("complete for inputs that start up to 3 threads"),
        "{}",
        set.run.out
    );
    assert_eq!(enforce(&project, "3").code, 0);
    fails(&enforce(&project, "4"), "up to 3 threads at once");

    let set = Set::of(&benchmark("figure.c"), "figure.c --threads=3");
    assert!(set.file["gaps"][0].as_str().unwrap().contains("--threads"));
}

#[test]
fn any_number_of_barriers_takes_three_schedules_in_two_epochs() {
    for name in ["factor.c", "radix.c"] {
        assert_eq!(Set::quiet(&benchmark(name), name).sizes(), [1, 2], "{name}");
    }
    let [plain, enforced] =
        both_ways("radix.c", "for digits in 0 1 2 5 8; do ./program 500 $digits; done");
    assert_eq!((plain.lines().count(), &plain), (5, &enforced));
}

#[test]
fn threads_that_work_out_the_same_float_leave_a_loop_together() {
    let globals = "static float errors[2]; static pthread_barrier_t b;
        __attribute__((constructor)) static void set_up(void) { pthread_barrier_init(&b, 0, 2); }
        static void relax(int id) {
            for (float worst = input; worst > 0.5f;) {
                errors[id] = worst / (id + 2);
                pthread_barrier_wait(&b);
                worst = 0;
                for (int i = 0; i < 2; i++) if (errors[i] > worst) worst = errors[i];
                pthread_barrier_wait(&b);
            }
        }";
    let project = two_threads(globals, "relax(0);", "relax(1);", r#"printf("%.2f", errors[0]);"#);
    let set = Set::quiet(&project, "a.c");
    assert!(!set.file.to_string().contains("deadlock"));
    prints(&project, "16", "0.50");
}

#[test]
fn a_queue_with_three_consumers_is_covered_and_gives_one_order() {
    let names = "a b missing a a b missing missing b a b b a a b a";
    let script = format!(
        "seq 40 > a; seq 100 > b; for run in 1 2 3; do echo {names} | ./program 3 | tee out | cksum; done; sort out; ./program < /dev/null"
    );
    let [plain, enforced] =
        both_ways("scan.c", &script).map(|out| Vec::from_iter(out.lines().map(str::to_owned)));
    assert!(plain.len() > 100 && plain[3..] == enforced[3..]);
    assert!(enforced[..3].iter().all(|sum| *sum == enforced[0]));
}

#[test]
fn an_output_that_depends_on_the_order_of_locks_is_always_the_same() {
    let [_, enforced] =
        both_ways("digest.c", "for run in $(seq 20); do ./program 200; done | sort -u");
    assert_eq!(enforced.lines().count(), 1);
}

#[test]
fn locks_that_are_taken_in_opposite_orders_never_meet() {
    let project = benchmark("accounts.c");
    assert_eq!(project.check("accounts.c --rules=deadlock").code, 1);
    Set::quiet(&project, "accounts.c");
    prints(&project, "20000", "100 100");
}

#[test]
fn a_schedule_that_faults_is_reported_with_its_input_and_replaced() {
    let globals = "static int value = 7, *shared = &value;";
    let project = two_threads(
        globals,
        "LOCKED(if (input == 42) shared = 0);",
        "LOCKED(input += *shared);",
        r#"printf("%d", input);"#,
    );
    let set = Set::of(&project, "a.c --save-schedules=runs");
    assert_eq!(
        (set.run.code, &set.file["faults"], &set.file["complete"]),
        (1, &serde_json::json!([]), &Value::Bool(true))
    );
    assert!(
        ["null-dereference", "confirmed", "42", "replaced by a schedule"]
            .iter()
            .all(|word| set.run.out.contains(word)),
        "{}",
        set.run.out
    );
    prints(&project, "42", "49");
    let saved = fs::read_dir(project.path("runs")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(project.canary(&format!("explore a.c --replay {}", saved.display())).code, 1);

    project.edit("a.c", "shared = 0", "value = 0");
    Set::quiet(&project, "a.c");
}

#[test]
fn a_lost_wake_up_is_replaced_and_a_wait_that_nothing_ends_is_not() {
    let project = two_threads(
        "",
        "LOCKED(pthread_cond_signal(&c));",
        "LOCKED(pthread_cond_wait(&c, &m));",
        r#"puts("done");"#,
    );
    let set = Set::of(&project, "a.c");
    assert!(
        set.run.out.contains("deadlock") && set.file["faults"] == serde_json::json!([]),
        "{}",
        set.run.out
    );
    prints(&project, "", "done");

    project.edit("a.c", "LOCKED(pthread_cond_signal", "LOCKED(if (input != 3) pthread_cond_signal");
    let set = Set::of(&project, "a.c");
    assert!(set.run.out.contains("no schedule was found"), "{}", set.run.out);
    fails(&enforce(&project, "3"), "ends in a deadlock");
}

#[test]
fn a_race_is_reported_and_the_set_is_not_complete() {
    let project = two_threads("static int sum;", "LOCKED(sum++);", "sum++;", "");
    let set = Set::of(&project, "a.c");
    assert!(
        set.run.code == 1 && set.run.out.contains("data-race") && set.file["complete"] == false,
        "{}",
        set.run.out
    );
    assert!(enforce(&project, "").err.contains("not complete"));

    let set = Set::of(
        &two_threads(
            "static int *block; __attribute__((constructor)) static void set_up(void) { block = malloc(4); }",
            "*block = 1;",
            "free(block);",
            "",
        ),
        "a.c",
    );
    assert!(set.run.code == 1 && set.file["complete"] == false, "{}", set.run.out);
}

#[test]
fn a_thread_that_spins_on_a_plain_flag_is_an_error_and_one_on_an_atomic_is_not() {
    let project = two_threads(
        "static volatile int flag;",
        "while (!flag) {}\n LOCKED(puts(\"seen\"));",
        "LOCKED(input++);\n flag = 1;",
        "",
    );
    let set = Set::of(&project, "a.c --run-steps=20000000");
    assert!(set.run.out.contains("data-race"), "{}", set.run.out);
    fails(&project.canary("run --enforce=set.json --timeout=1"), "kept the others waiting for 1 s");

    project.edit("a.c", "volatile int", "atomic_int");
    Set::quiet(&project, "a.c");
    prints(&project, "", "seen");
}

#[test]
fn tries_timed_waits_and_once_calls_are_followed() {
    let globals = "static int done; static pthread_once_t once = PTHREAD_ONCE_INIT; static void greet(void) { printf(\"once \"); }";
    let waits = "pthread_once(&once, greet); struct timespec end = {time(0) + (input ? 0 : 100)}; int late = 0;
        pthread_mutex_lock(&m);
        while (!done && !late) late = pthread_cond_timedwait(&c, &m, &end);
        printf(done ? \"signalled\" : \"late\");
        pthread_mutex_unlock(&m);";
    let signals = "pthread_once(&once, greet); if (input) return 0;
        while (pthread_mutex_trylock(&m)) {}
        done = 1; pthread_cond_signal(&c);
        pthread_mutex_unlock(&m);";
    let project = two_threads(globals, waits, signals, "");
    Set::quiet(&project, "a.c");
    prints(&project, "0", "once signalled");
    prints(&project, "1", "once late");
}

#[test]
fn a_file_that_does_not_fit_is_an_error_and_other_line_ends_are_not() {
    let project = benchmark("figure.c");
    Set::quiet(&project, "figure.c");
    project.edit("figure.c", "\n", "\r\n");
    prints(&project, "0", "a0 a1 a2 a3 a4");
    project.edit("figure.c", "x == 0", "x == 1");
    fails(&enforce(&project, "0"), "there are changes in figure.c");

    // A header that has no code is not in the file.
    let project = two_threads(
        "\n#include \"a.h\"\n",
        "for (int i = 0; i < ROUNDS; i++) LOCKED(input++);",
        "",
        "",
    );
    project.write("a.h", "#define ROUNDS 2\n");
    Set::quiet(&project, "a.c");
    project.write("a.h", "#define ROUNDS 3\n");
    fails(&enforce(&project, ""), "has come to `lock` at a.c:");
}

#[test]
fn a_damaged_file_is_refused() {
    let project = benchmark("figure.c");
    Set::quiet(&project, "figure.c");
    let whole = fs::read_to_string(project.path("set.json")).unwrap();
    for (old, new, words) in [
        ("\"version\": 1", "\"version\": 99", "use a newer canary"),
        ("\"site\":1,", "\"site\":99,", "names a site that is not there"),
        ("\"thread\":1,", "\"thread\":64,", "too many threads"),
        ("\"epochs\"", "\"other\"", "missing field `epochs`"),
        ("\"thread\":1,", "\"thread\":9,", "cannot keep to the schedules"),
    ] {
        assert!(whole.contains(old));
        project.write("set.json", whole.replace(old, new));
        fails(&enforce(&project, "0"), words);
    }
}

#[test]
fn the_output_may_not_be_an_input_and_one_program_has_to_be_chosen() {
    let project = benchmark("figure.c");
    fails(&project.canary("cover figure.c --output figure.c"), "would overwrite an input");
    project.write("other.c", "int main(void) { return 0; }");
    fails(&project.canary("cover figure.c other.c --output set.json"), "--program");
    assert_eq!(Set::quiet(&project, "figure.c other.c --program figure.c").sizes(), [2]);
    prints(&project, "0", "a0 a1 a2 a3 a4");
}

#[test]
fn a_stored_set_of_version_1_is_still_enforced() {
    let project =
        Project::with("figure.c", fs::read(format!("{ROOT}/tests/cli/stored/figure.c")).unwrap());
    project.write("set.json", fs::read(format!("{ROOT}/tests/cli/stored/cover-1.json")).unwrap());
    prints(&project, "1", "b0 b1 b2 b3 b4");
}
