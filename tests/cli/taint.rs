//! The ways in which tainted data moves, and is made harmless.

use crate::project::Project;

/// Whether a thread that runs `command` is reported, once `main` has done `prepare`.
fn is_reported(prepare: &str, flags: &[&str]) -> bool {
    let source = format!(
        "#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n\
         static char buffer[64], *command = buffer;\n\
         int is_safe(char *text) {{ return !strchr(text, ';'); }}\n\
         static void *run(void *unused) {{ system(command); return 0; }}\n\
         int main(void) {{ char *input = getenv(\"X\"); if (!input) return 1;\n{prepare}\n\
         pthread_t t; pthread_create(&t, 0, run, 0); return pthread_join(t, 0); }}\n"
    );
    let project = Project::with("a.c", source);
    project.write("m.toml", "[functions]\nis_safe = { reads = [0], sanitizes = true }\n");
    let run = project.canary_with([&["check", "a.c", "--rules=taint-flow"], flags].concat());
    assert!(run.code < 2, "{}", run.err);
    run.code == 1
}

#[test]
fn data_is_followed_through_pointers_copies_and_formats() {
    let ways = [
        "command = input;",
        "command = strdup(input);",
        "memcpy(buffer, input, 8);",
        "snprintf(buffer, 64, \"ls %s\", input);",
        "strcpy(buffer, \"ls \"); strcat(buffer, input);",
        "for (int i = 0; i < 63 && input[i]; i++) buffer[i] = input[i];",
        "fgets(buffer, 64, stdin);",
    ];
    assert_eq!(ways.into_iter().filter(|way| !is_reported(way, &[])).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn numbers_and_overwritten_data_are_clean() {
    let ways = [
        "snprintf(buffer, 64, \"sleep %d\", atoi(input));",
        "strcpy(buffer, input); memset(buffer, 0, 64);",
    ];
    assert_eq!(ways.map(|way| is_reported(way, &[])), [false; 2]);
}

#[test]
fn a_flow_within_one_thread_is_not_this_rules() {
    assert!(!is_reported("system(input);", &[]));
}

#[test]
fn a_users_sanitiser_stands_for_the_programs_own_function() {
    let checked = "strcpy(buffer, input); if (!is_safe(buffer)) return 1;";
    assert_eq!(
        [&[][..], &["--models=m.toml"]].map(|flags| is_reported(checked, flags)),
        [true, false]
    );
}
