//! Threads that lie behind more set-up than the search from `main` can guess its way through.

use crate::project::{NONE, Project};

/// A program with 200 commands in a table, whose options are set through another. Two of the commands have threads.
fn tool(join: &str) -> String {
    let names = Vec::from_iter((0..200).map(|number| format!("plain{number}")));
    let plain = names.iter().map(|name| {
        format!("static int {name}(int n, char **words) {{ return puts(\"{name}\"); }}")
    });
    let entries = |names: &[String]| {
        String::from_iter(names.iter().map(|name| format!("{{\"{name}\", {name}}},")))
    };
    format!(
        r#"#include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        struct option {{ const char *name; int *value; }};
        static void parse(int n, char **words, struct option *options) {{
            for (int at = 1; at < n; at++)
                for (struct option *each = options; each->name; each++)
                    if (!strcmp(words[at], each->name)) *each->value = 1;
        }}
        static void *count(void *total) {{ ++*(int *)total; return 0; }}
        static void *clear(void *total) {{ __atomic_store_n((int *)total, 1, __ATOMIC_RELAXED); return 0; }}
        static void poll_for(volatile int *total) {{ if (getenv("LOUD")[0]) puts("waiting"); while (!*total) usleep(9); }}
        #define COMMAND(name, task) static int name(int n, char **words) {{ \
            int is_parallel = 0, *total = calloc(1, sizeof *total); pthread_t thread; \
            parse(n, words, (struct option[]){{ {{"-j", &is_parallel}}, {{0}} }}); \
            if (!is_parallel) return 1; \
            pthread_create(&thread, 0, task, total); {join} free(total); return 0; }}
        COMMAND(grep, count)
        COMMAND(reset, clear)
        {}
        static const struct command {{ const char *name; int (*run)(int, char **); }} commands[] = {{ {} {{"grep", grep}}, {{"reset", reset}}, {} {{0}} }};
        static const struct command *find(const char *name) {{
            for (const struct command *each = commands; each->name; each++)
                if (!strcmp(each->name, name)) return each;
            return 0;
        }}
        int main(int n, char **words) {{
            const struct command *command = n > 1 ? find(words[1]) : 0;
            return command ? command->run(n - 1, words + 1) : 2;
        }}"#,
        String::from_iter(plain),
        entries(&names[..150]),
        entries(&names[150..]),
    )
}

const BOTH: [&str; 2] = ["use-after-free a.c:12", "use-after-free a.c:13"];

/// It is too large to unroll, as a real program is.
fn project(join: &str, budgets: &str) -> Project {
    let project = Project::with("a.c", tool(join));
    project.write(
        "canary.toml",
        format!("[budgets]\nwhole-steps = 1\nslice-steps = 2000000\n{budgets}"),
    );
    project
}

#[test]
fn a_thread_behind_a_table_of_commands_and_one_of_options_is_checked() {
    let check = |join| project(join, "").canary("check a.c --rules static --format json");
    let freed = check("").findings().into_iter().filter(|each| each.starts_with("use-after-free"));
    assert_eq!(Vec::from_iter(freed), BOTH);
    assert_eq!(check("pthread_join(thread, 0);").findings(), NONE);
}

#[test]
fn a_call_that_polls_for_a_thread_is_no_detour() {
    let check = |wait| project(wait, "").canary("check a.c --format json").findings();
    assert_eq!(check("poll_for(total);"), NONE);
    assert_eq!(check("usleep(9);"), BOTH);
}

#[test]
fn shards_divide_the_searches_of_one_program_and_merge_into_the_same_bytes() {
    for (budgets, count) in [("", 2), ("rounds = 2", 2), ("rounds = 2", 5)] {
        let project = project("", budgets);
        let whole = project.canary("scan --format json --no-cache");
        assert_eq!(whole.findings(), BOTH);
        let shard = |index| project.canary(&format!("scan --shard {index}/{count} --exit-zero"));
        let shards = Vec::from_iter((1..=count).map(shard));
        for (index, shard) in shards.iter().enumerate() {
            project.write(&format!("{index}.part"), &shard.out);
        }
        if budgets.is_empty() {
            assert_eq!([0, 1].map(|index| shards[index].findings().len()), [1, 1]);
        }
        assert_eq!(project.shell("canary merge *.part --format json --exit-zero").out, whole.out);
    }
}
