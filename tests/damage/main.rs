//! Damages each kind of file that canary parses. It has to give a report or an error, within a cap on
//! time and memory. `CANARY_MUTATIONS` says how many inputs are tried, and `CANARY_SEED` the first seed.

mod mutate;
mod trace;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// In kilobytes of address space, most of which is stacks that are hardly used. A twin that records needs far more.
const MEMORY_CAP: &str = "ulimit -v 8000000;";
const TIME_CAP: &str = "exec timeout 30";

const PREPARE: &str = r#"
    git init -q . && cp "$FILES"/* .
    clang-22 -g -O1 -Xclang -disable-llvm-passes -c -emit-llvm pool.c -o pool.bc
    clang-22 -g -O1 -S -emit-llvm pool.c -o pool.ll
    clang-22 -g -c -fembed-bitcode pool.c -o pool.o
    mkdir recorded && cp pool.c recorded && (cd recorded && canary build -- cc -pthread pool.c)
    canary check pool.bc --write-baseline baseline.json
    canary check pool.bc --exit-zero --confirm --save-schedules saved && mv "$(ls saved/* | head -1)" schedule.json
    canary run recorded --exit-zero --save-schedules native -- recorded/a.out && mv "$(ls native/* | head -1)" native.json
    sed '/free(queue)/d' pool.c > mended.c && canary cover mended.c --output cover.json
    canary scan recorded --shard 1/1 --exit-zero -o shard.json
    canary scan recorded --shard 1/1 --exit-zero --format sarif -o shard.sarif
"#;

/// Each file, and the command that reads it.
const KINDS: [(&str, &str); 16] = [
    ("pool.bc", "check pool.bc --rules all --confirm --format html"),
    ("pool.bc", "explore pool.bc --from work --from submit"),
    ("pool.ll", "check pool.ll --rules all --confirm --whole-steps 0"),
    ("pool.o", "check pool.o --format sarif"),
    ("compile_commands.json", "check compile_commands.json"),
    ("recorded/.canary/build.json", "check recorded"),
    ("settings.toml", "check pool.bc --config settings.toml"),
    ("models.toml", "check pool.bc --models models.toml --rules all --confirm"),
    ("baseline.json", "check pool.bc --baseline baseline.json"),
    ("shard.json", "merge shard.json"),
    ("shard.sarif", "merge shard.sarif --format html"),
    ("schedule.json", "explore pool.bc --replay schedule.json"),
    ("pool.ll", "cover pool.ll --output damaged.json --run-steps 4000000"),
    ("cover.json", "run mended.c --enforce cover.json --timeout 2"),
    ("native.json", "run recorded --replay native.json --runs 2 -- recorded/a.out"),
    (trace::SCRIPT, "run recorded --runs 1 -- sh damage-trace"),
];

fn shell(folder: &Path, script: &str) -> (Option<i32>, String) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_canary")).parent().unwrap();
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env("PATH", format!("{}:{}", binaries.display(), env::var("PATH").unwrap()))
        .env("FILES", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/damage/files"))
        .env("CANARY_CACHE_DIR", folder.join("cache"))
        .env("RAYON_NUM_THREADS", "1")
        .output()
        .unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn no_damage_causes_a_panic_or_a_hang() {
    let number =
        |name, default| env::var(name).map_or(default, |text| text.parse::<usize>().unwrap());
    let (first, count) = (number("CANARY_SEED", 0), number("CANARY_MUTATIONS", 240));
    let folder = tempfile::tempdir().unwrap();
    let (code, errors) = shell(folder.path(), PREPARE);
    assert_eq!(code, Some(0), "{errors}");
    fs::write(folder.path().join(trace::SCRIPT), trace::WORKLOAD).unwrap();
    let run = |command: &str| {
        let memory = if command.starts_with("run recorded") { "" } else { MEMORY_CAP };
        shell(folder.path(), &format!("{memory} {TIME_CAP} canary {command}"))
    };
    for (file, command) in KINDS {
        let (code, errors) = run(command);
        assert!(matches!(code, Some(0 | 1)), "{file} is refused before any damage: {errors}");
    }
    let (mut failures, mut accepted) = (Vec::new(), BTreeMap::<_, usize>::new());
    for seed in first..first + count {
        let (file, command) = KINDS[seed % KINDS.len()];
        let (path, kept) = (folder.path().join(file), Path::new(env!("CARGO_TARGET_TMPDIR")));
        let original = fs::read(&path).unwrap();
        let chance = &mut fastrand::Rng::with_seed(seed as u64);
        let damaged = if file == trace::SCRIPT {
            trace::script(chance).into_bytes()
        } else {
            mutate::mutate(chance, &original)
        };
        fs::write(&path, damaged).unwrap();
        match run(command) {
            (Some(0 | 1), _) => *accepted.entry(file).or_default() += 1,
            (Some(2), errors) if errors.contains("error: ") && !errors.contains("panicked at") => {}
            (code, errors) => {
                let copy = kept.join(format!("{seed}-{}", path.file_name().unwrap().display()));
                fs::copy(&path, &copy).unwrap();
                let said = Vec::from_iter(errors.lines().filter(|line| !line.is_empty()).take(2))
                    .join(" ");
                failures.push(format!("{code:?} from `{command}` on {}: {said}", copy.display()));
            }
        }
        fs::write(&path, original).unwrap();
    }
    println!("{count} damaged inputs, of which these gave a report: {accepted:?}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
