//! The cache: what it saves, and that it never changes a report.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::builds::two_executables;
use crate::project::{BUGGY, Project};

/// How many units came from the cache, and how many programs' verdicts.
#[track_caller]
fn hits(project: &Project, arguments: &str) -> (usize, usize) {
    let (warm, cold) = (
        project.check(&format!("-v {arguments}")),
        project.check(&format!("--no-cache {arguments}")),
    );
    assert_eq!(warm.out, cold.out);
    let units = warm.err.split(" from the cache").next().unwrap().rsplit(' ').next().unwrap();
    (units.parse().unwrap(), warm.err.matches("verdicts are from the cache").count())
}

fn entries(project: &Project) -> Vec<std::path::PathBuf> {
    let all =
        fs::read_dir(project.cache().join("entries-1")).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| !path.ends_with(".gitignore")).collect()
}

#[test]
fn an_edit_invalidates_its_unit_and_the_programs_that_have_it() {
    let project = two_executables();
    project.shell("canary build -- make");
    assert_eq!([hits(&project, ""), hits(&project, "")], [(0, 0), (4, 2)]);
    project.edit("hasty.c", "pthread_detach(t)", "pthread_join(t, 0)");
    assert_eq!(hits(&project, ""), (3, 1));
    assert_eq!(project.check("").code, 0);
}

#[test]
fn a_verdict_outlives_a_comment_and_names_the_new_lines() {
    let source = "#include <cassert>
        #include <thread>
        int main() {
            int *job = new int;
            std::thread worker([job] { *job = 1; });
            delete job;
            worker.join();
            assert(!worker.joinable());
        }";
    let project = Project::with("a.cpp", source);
    assert_eq!(hits(&project, "a.cpp"), (0, 0));
    project.edit("a.cpp", "int *job", "// One.\n// Two.\n            int *job");
    assert_eq!(hits(&project, "a.cpp"), (0, 1));
    assert_eq!(project.check("a.cpp").findings(), ["use-after-free a.cpp:7"]);
    project.edit("a.cpp", "*job = 1", "*job = 2");
    assert_eq!(hits(&project, "a.cpp"), (0, 0));
}

#[test]
fn a_header_a_flag_a_model_and_a_budget_invalidate_what_they_should() {
    let project =
        Project::with("a.c", "#include <a $#.h>\n".to_owned() + &BUGGY.replace("free(", "DROP("));
    project.write("b.c", "int unrelated;");
    project.write(
        "second/a $#.h",
        "#if __has_include(<extra.h>)\n#include <extra.h>\n#endif\n#define DROP free",
    );
    project.write("first/other.h", "");
    let after = |flags: &str, more: &str| {
        hits(&project, &format!("a.c b.c {flags} -- -Ifirst -I second {more}"))
    };
    assert_eq!([after("", ""), after("", "")], [(0, 0), (2, 1)]);
    project.write("first/unused.h", "");
    assert_eq!(after("", ""), (2, 1));
    project.edit("second/a $#.h", "DROP free", "DROP (void)");
    assert_eq!(after("", ""), (1, 0));
    project.write("first/extra.h", "");
    assert_eq!(after("", ""), (1, 1));
    project.write("first/a $#.h", "void drop(void *);\n#define DROP drop");
    assert_eq!(after("", ""), (1, 0));
    assert_eq!(after("", "-DUNUSED"), (0, 1));
    project.write("m.toml", "[functions]\ndrop = { does.free = { pointer = 0 } }");
    for flags in ["--models m.toml", "--rules double-free", "--whole-steps 0"] {
        assert_eq!([after(flags, ""), after(flags, "")], [(2, 0), (2, 1)], "{flags}");
    }
}

#[test]
fn another_checkout_shares_it() {
    let project = Project::with("one/a.c", BUGGY);
    let check = |folder| {
        project.shell(&format!(
            "cd {folder}; canary check a.c -v --exit-zero --format sarif -- -I$PWD/include"
        ))
    };
    let first = check("one");
    project.shell("mv one two");
    let second = check("two");
    assert!(second.err.contains("1 from the cache") && second.err.contains("verdicts are from"));
    assert_eq!(first.out, second.out);
}

#[test]
fn damage_and_other_runs_only_cost_time() {
    let project = Project::with("a.c", BUGGY);
    let damages: [fn(&mut Vec<u8>); 3] = [
        Vec::clear,
        |bytes| bytes.truncate(40),
        |bytes| bytes.iter_mut().rev().take(1).for_each(|last| *last ^= 1),
    ];
    project.shell("for run in 1 2 3 4; do canary check a.c -o $run.txt & done; wait; cmp 1.txt 2.txt; cmp 3.txt 4.txt; cmp 1.txt 4.txt");
    for damage in damages {
        assert_eq!(hits(&project, "a.c"), (1, 1));
        for path in entries(&project) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert_eq!(hits(&project, "a.c"), (0, 0));
    }
    let unwritable = project.check("a.c --cache-dir a.c/cache");
    assert!(unwritable.code == 1 && unwritable.err.contains("the cache cannot be written"));
}

#[test]
fn it_is_cut_down_to_its_limit_and_nothing_else_is_removed() {
    let project = Project::with("a.c", BUGGY);
    project.write("b.c", BUGGY.replace("worker", "labour"));
    fs::write(project.cache().join("mine"), "").unwrap();
    let size =
        || entries(&project).iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>();
    project.check("a.c");
    let limit = size() * 3 / 2;
    project.shell("touch -d yesterday \"$CANARY_CACHE_DIR\"/entries-1/*");
    project.check(&format!("b.c --cache-size {limit}"));
    assert!(size() <= limit && project.cache().join("mine").exists());
    assert_eq!(hits(&project, "b.c"), (1, 1));
}

/// Z3 would catch the signal and answer "unknown", which the cache would keep.
#[test]
fn an_interrupted_check_ends_and_leaves_no_verdict() {
    const SIGINT: i32 = 2;
    let mixing = "x += y ^ y >> 7; y ^= x + (x >> 3);".repeat(40);
    let source = format!(
        "#include <pthread.h>
        #include <stdlib.h>
        static void *run(void *p) {{ *(int *)p = 1; return 0; }}
        int main(void) {{ unsigned x = rand(), y = rand(); {mixing} if (x != 7) return 1;
            pthread_t t; int *p = malloc(4); pthread_create(&t, 0, run, p); free(p); pthread_join(t, 0); }}"
    );
    let project = Project::with("a.c", source);
    project.write("canary.toml", "[budgets]\nsplits = 0\n");
    let mut command = project.command();
    command.args(["check", "a.c", "-v"]).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut check = command.spawn().unwrap();
    let mut log = BufReader::new(check.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().ends_with("solving")));
    // Z3 works on this formula for seconds.
    project.shell(&format!("sleep 0.2; kill -INT {}", check.id()));
    assert_eq!(check.wait().unwrap().signal(), Some(SIGINT));
    assert_eq!(project.check("a.c").findings(), ["use-after-free a.c:3"]);
}
