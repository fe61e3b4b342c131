//! What keeps the analysis of a large program small, and loses no bug.

use crate::project::{NONE, Project};

#[test]
fn a_function_that_never_returns_joins_no_callers_into_a_cycle() {
    let source = "#include <stdlib.h>
        static void report(void);
        static void die(void) { report(); END; }
        static char *allocate(void) { char *text = malloc(9); if (!text) die(); return text; }
        static void report(void) { *allocate() = 0; }
        int main(void) { report(); }";
    let project = Project::with("a.c", source);
    for (end, cycle) in [("exit(1)", 1), ("rand()", 3)] {
        let log = project.canary(&format!("check a.c -v -- -DEND={end}")).err;
        assert!(log.contains(&format!("at most {cycle} in one cycle")), "{log}");
    }
}

#[test]
fn a_thread_is_found_among_hundreds_of_functions_that_are_mixed_with_data() {
    let each = |write: fn(usize) -> String| String::from_iter((0..300).map(write));
    let source = format!(
        "#include <pthread.h>
        #include <stdlib.h>
        static void *work(void *job) {{ return *(void **)job; }}
        {}
        static void *table[] = {{ work, {} }};
        int main(void) {{
            pthread_t thread; void *job = calloc(1, 8);
            pthread_create(&thread, 0, table[0], job); JOIN; free(job);
        }}",
        each(|n| format!("static int data{n}; static void code{n}(int a, int b) {{}}")),
        each(|n| format!("&data{n}, code{n},")),
    );
    // A table that is written is one cell, which holds all its entries.
    let project = Project::with(
        "a.c",
        source.replace("pthread_t thread;", "table[9] = 0; pthread_t thread;"),
    );
    let check =
        |join| project.canary(&format!("check a.c --format json -- -DJOIN={join}")).findings();
    assert_eq!(check(""), ["use-after-free a.c:3"]);
    assert_eq!(check("pthread_join(thread,0)"), NONE);
}

#[test]
fn a_large_unit_is_the_same_in_any_number_of_pieces() {
    let function = |n: usize| {
        let steps =
            format!("own.count += other->count ^ {n}; if (own.count > 9) other = other->next;\n");
        format!(
            "struct s{n} {{ long count; struct s{n} *next; }};
            static long f{n}(struct s{n} *other) {{ struct s{n} own = *other; {} return own.count + {}; }}\n",
            steps.repeat(12),
            n.checked_sub(1).map_or("total".to_owned(), |last| format!("f{last}((void *)other)")),
        )
    };
    let functions = String::from_iter((0..1000).map(function));
    let project = Project::with(
        "a.c",
        format!("long total = 7;\n{functions}int main(void) {{ return f999(0); }}"),
    );
    let [whole, split] =
        [1, 2].map(|jobs| project.canary(&format!("dump ir a.c -v --no-cache --jobs {jobs}")));
    assert!(
        !whole.err.contains("in pieces") && split.err.contains("1 unit in pieces"),
        "{}",
        split.err
    );
    assert!(whole.out.contains("f500") && whole.out == split.out);
}
