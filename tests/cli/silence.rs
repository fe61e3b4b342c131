//! What was not checked is said, so that "No findings" can be trusted.

use crate::project::{BUGGY, NONE, Project, Run};

fn warnings(run: &Run) -> String {
    let report = run.json();
    let all = report["summary"]["notes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|note| note["level"] == "warning");
    all.map(|note| note["message"].as_str().unwrap()).collect()
}

#[test]
fn a_function_that_goes_to_unknown_code_draws_a_warning_and_a_model_ends_it() {
    let source = BUGGY.replace(
        "pthread_create(&thread, 0,",
        "void start(void *, void *(*)(void *), void *); start(&thread,",
    );
    let project = Project::with("a.c", source);
    let run = project.check("a.c");
    assert_eq!(run.findings(), NONE);
    assert!(warnings(&run).contains("`worker` to `start`; add the sources"), "{}", run.out);
    project.write(
        "m.toml",
        "[functions]\nstart = { does.spawn = { handle = 0, entry = 1, argument = 2 } }\n",
    );
    let run = project.check("a.c --models m.toml");
    assert_eq!(
        (run.findings(), warnings(&run)),
        (vec!["use-after-free a.c:4".to_owned()], String::new())
    );
}

#[test]
fn so_does_a_task_with_a_virtual_function_or_a_lambda() {
    let project = Project::with(
        "a.cpp",
        "#include <functional>
        struct Task { virtual void run() = 0; }; struct Job : Task { void run() override {} };
        void submit(Task *), post(const std::function<void()> &), log(int *);
        int main() { int number = 0; log(&number); submit(new Job); post([&] { number++; }); }",
    );
    let warnings = warnings(&project.check("a.cpp"));
    assert!(
        warnings.contains("`Job::run` to `submit`") && warnings.contains("to `post`"),
        "{warnings}"
    );
    assert!(!warnings.contains("`log`"), "{warnings}");
}

#[test]
fn a_program_that_is_built_for_threads_and_has_none_draws_a_warning() {
    let project = Project::with("a.c", "int main(void) {}");
    project.shell("canary build -- gcc a.c -o app");
    assert_eq!(warnings(&project.check("")), "");
    project.shell("canary build -- gcc a.c -lpthread -o app");
    let warnings = warnings(&project.check(""));
    assert!(
        warnings.contains("no thread was found") && warnings.contains("a.c (`-lpthread`)"),
        "{warnings}"
    );
}

#[test]
fn an_excluded_program_is_named_and_to_exclude_all_is_an_error() {
    let project = Project::with("canary.toml", "exclude = [\"demo.c\"]");
    project.write("demo.c", BUGGY);
    project.write("a.c", "int main(void) {}");
    assert!(warnings(&project.check("a.c demo.c")).contains("were not checked: demo.c"));
    project.check("demo.c").fails_with(&["nothing was checked", "demo.c"]);
}

#[test]
fn the_key_that_a_note_names_helps() {
    let project = Project::with("a.c", BUGGY);
    project.write("canary.toml", "[budgets]\nconfirm-steps = 1\nruns = 0\n");
    assert!(project.check("a.c --confirm").notes().contains("a higher `confirm-steps`"));
    project.edit("canary.toml", "confirm-steps = 1", "confirm-steps = 10_000");
    assert_eq!(project.check("a.c --confirm").json()["findings"][0]["confidence"], "confirmed");
}
