//! What becomes of the work when canary is killed, or cannot write.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::project::{BUGGY, Project};

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let mut tries = (0..3000).inspect(|_| thread::sleep(Duration::from_millis(20)));
    assert!(tries.any(|_| holds()));
}

/// Kills canary once a child has written a line to `started`, and gives that line.
fn kill_when_started(project: &Project, command: &mut Command) -> String {
    let mut canary = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let line = || fs::read_to_string(project.path("started")).unwrap_or_default();
    wait_until(|| line().ends_with('\n'));
    canary.kill().unwrap();
    canary.wait().unwrap();
    line().trim().to_owned()
}

fn has_ended(process: &str) -> bool {
    let stat = fs::read_to_string(Path::new("/proc").join(process).join("stat"));
    !stat.is_ok_and(|stat| !stat.contains(") Z"))
}

#[test]
fn a_build_a_compiler_and_a_workload_end_with_canary() {
    let project = Project::with("a.c", BUGGY);
    project.write("slow", "#!/bin/sh\n[ \"$1\" = -v ] && exit\ntrap '' TERM\nsleep 300 &\nsleep 0.2\necho $! > started\nwait\n");
    project.shell("chmod +x slow; canary build -- gcc a.c -o app");
    for (arguments, is_compiler) in
        [("build -- ./slow", false), ("check a.c", true), ("run -- ./slow", false)]
    {
        let mut command = project.command();
        command
            .args(arguments.split(' '))
            .envs(is_compiler.then(|| ("CANARY_CLANG", project.path("slow"))));
        let grandchild = kill_when_started(&project, &mut command);
        wait_until(|| has_ended(&grandchild));
        fs::remove_file(project.path("started")).unwrap();
    }
}

#[test]
fn a_job_of_slurm_is_cancelled() {
    let project = Project::with("a.c", BUGGY);
    project.write(
        "bin/sbatch",
        "#!/bin/sh\necho '41;cluster'\nsleep 1\necho > started\nexec sleep 300\n",
    );
    project.write(
        "bin/scancel",
        format!("#!/bin/sh\necho \"$@\" > '{}'\n", project.path("cancelled").display()),
    );
    project.shell("chmod +x bin/*");
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    kill_when_started(&project, project.command().args(["scan", "--slurm=2"]).env("PATH", path));
    wait_until(|| fs::read_to_string(project.path("cancelled")).is_ok_and(|text| text == "41\n"));
}

#[test]
fn a_report_that_cannot_be_written_leaves_the_old_one() {
    let project = Project::with("a.c", BUGGY);
    project.clang("-g -c -emit-llvm a.c");
    project.write("report.html", "old");
    let run = project.shell("trap '' XFSZ; ulimit -f 1; canary check a.bc --no-cache --format html --output report.html || echo $?");
    assert_eq!(
        (&run.out[..], fs::read(project.path("report.html")).unwrap()),
        ("2\n", b"old".to_vec())
    );
}

#[test]
fn a_closed_standard_error_changes_no_exit_code() {
    let project = Project::with("a.c", BUGGY);
    for (arguments, code) in [("check a.c --verbose", 1), ("check missing.c", 2)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = project.command().args(arguments.split(' ')).stderr(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(code));
    }
}
