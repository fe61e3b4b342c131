"""The benchmarks. Each prints one table in Markdown."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import cover
import generated
import large
import plot
import workloads
from measure import BENCHMARKS, Bench, Run, must, row, run, table

CORPUS = ["zstd", "xz", "webp", "libuv", "leveldb", "sqlite", "rdkafka"]
LARGER = ["nng", "zmq", "redis"]
PLANTS = [
    "zstd-no-join", "xz-no-join", "xz-null-outbuf", "webp-no-join", "libuv-early-free", "leveldb-no-wait",
    "leveldb-no-retain", "sqlite-no-join", "rdkafka-no-join", "nng-no-join", "zmq-no-join", "redis-free-job",
]
LOCK_PLANTS = [
    "zstd-unlocked-busy", "xz-unlocked-free-list", "libuv-unlocked-post", "leveldb-unlocked-schedule",
    "zstd-unlocked-contexts", "libuv-unlocked-done", "xz-inverted-locks", "libuv-inverted-locks", "leveldb-inverted-locks",
]
PEER_LIMIT = 300
ANALYZER_LIMIT = 60
# A tenth of the default, which hardly any query outruns.
SOLVER_BUDGET = 200_000
AS_BITCODE = "-emit-llvm -O1 -Xclang -disable-llvm-passes -fno-strict-return"

# All but those of the executor.
STATIC_RULES = "--rules=static"


def cost(run: Run) -> str:
    return f"{'stopped' if run.is_stopped else f'{run.seconds:.1f} s'}, {run.megabytes} MB"


def objects(folder: Path) -> list[str]:
    return (folder / "Makefile").read_text().split("OBJECTS = ")[1].splitlines()[0].split()


def build(bench: Bench) -> None:
    table("Beside the build", "Subject", "Results", "Build", "Cold check", "Ratio", "One worker", "Gain of two")
    for subject in CORPUS + LARGER:
        folder = bench.prepare(subject)
        made = must(["make", "-s", "-B", "-j2"], folder)
        cold = bench.check(folder, "--jobs=2")
        alone = bench.check(folder, "--jobs=1") if subject in CORPUS else None
        if alone and alone.out != cold.out:
            raise SystemExit(f"{subject}: one worker and two give different reports")
        workers = [f"{alone.seconds:.1f} s", f"{alone.seconds / cold.seconds:.2f}"] if alone else ["", ""]
        row(subject, cold.findings(), f"{made.seconds:.1f} s", cost(cold), f"{cold.seconds / made.seconds:.2f}", *workers)


def peer(bench: Bench) -> None:
    """saber has one thread, so two of its runs share the two cores."""
    table("Beside saber", "Subject", "canary", "saber", "Times as fast")
    folders = {subject: bench.prepare(subject) for subject in CORPUS}
    for folder in folders.values():
        if not (folder / "program.bc").exists():
            must([BENCHMARKS / "peers/link-bitcode", folder], folder)
    run([BENCHMARKS / "peers/svf", "saber", "--help"], bench.work)

    def saber(folder: Path) -> Run:
        result = run([BENCHMARKS / "peers/svf", "saber", "-dfree", "program.bc"], folder, PEER_LIMIT)
        if result.code != 0 and not result.is_stopped:
            print(f"saber ended with {result.code} on {folder.name}: {result.err[-200:]}")
        return result

    ours = [bench.check(folder, "program.bc") for folder in folders.values()]
    with ThreadPoolExecutor(2) as pool:
        pairs = dict(zip(folders, zip(ours, pool.map(saber, folders.values()))))
    for subject, (own, theirs) in pairs.items():
        row(subject, cost(own), cost(theirs), f"{theirs.seconds / own.seconds:.1f}")
    row("Geometric mean", "", "", f"{geometric_mean(b.seconds / a.seconds for a, b in pairs.values()):.1f}")
    quick = geometric_mean(pairs[subject][1].seconds / pairs[subject][0].seconds for subject in ("zstd", "webp", "leveldb"))
    row("The same of zstd, webp and leveldb", "", "", f"{quick:.1f}")
    (bench.work / "speed.svg").write_text(plot.draw(pairs))


def analyzer(bench: Bench) -> None:
    """Clang's analyzer looks at one unit at a time, for other bugs. Its reports take the place of the objects."""
    table("Beside clang --analyze", "Subject", "canary", "clang --analyze", "Times as fast")
    for subject in CORPUS:
        folder = bench.prepare(subject)
        theirs = run(["make", "-s", "-B", "-j2", "EXTRA=--analyze -w", *objects(folder)], folder, ANALYZER_LIMIT)
        if theirs.code != 0 and not theirs.is_stopped:
            raise SystemExit(f"clang --analyze failed on {subject}:\n{theirs.err[-2000:]}")
        for name in objects(folder):
            (folder / name).unlink(missing_ok=True)
        own = bench.check(folder)
        row(subject, cost(own), cost(theirs), f"{'over ' * theirs.is_stopped}{theirs.seconds / own.seconds:.1f}")


def plants(bench: Bench) -> None:
    print("\n## Plants\n", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        paths = [BENCHMARKS / f"corpus/plants/{plant}.toml" for plant in PLANTS + LOCK_PLANTS]
        scored = run([BENCHMARKS / "score", "real", bench.canary, *paths, f"--flag=--cache-dir={cache}"], bench.work, 3600)
        print(scored.out, scored.err, sep="")


def rules(bench: Bench) -> None:
    """The second ratio leaves out the compiler, which both runs share."""
    table("All rules", "Subject", "Races", "Deadlocks and misuse", "Default", "All", "Ratio", "Ratio of the analysis")
    for subject in CORPUS:
        default, every = (bench.check(bench.prepare(subject), "-v", *flags) for flags in ([], [STATIC_RULES]))
        found = [finding["rule"] for finding in json.loads(every.out)["findings"]]
        lifted = [float(re.findall(r"([\d.]+) s\] lifted", each.err)[0]) for each in (default, every)]
        ratios = [every.seconds / default.seconds, (every.seconds - lifted[1]) / (default.seconds - lifted[0])]
        locks = found.count("deadlock") + found.count("sync-misuse")
        row(subject, found.count("data-race"), locks, f"{default.seconds:.1f} s", f"{every.seconds:.1f} s", *(f"{ratio:.2f}" for ratio in ratios))


def rescan(bench: Bench) -> None:
    table("A rescan of librdkafka", "Edit", "Rescan", "Cold check", "Ratio", "Same report")
    folder = bench.prepare("rdkafka")
    edits = [
        ("None", "src/rdkafka_topic.c", "", ""),
        ("A comment above code that the threads run", "src/rdlist.c", "#include", "/* A comment. */\n#include"),
        ("One line that the client does not reach", "src/rdkafka_admin.c", "if (num_partitions < -1 ||", "if (num_partitions < -2 ||"),
        ("One line of code that the threads run", "src/rdkafka_timer.c", "rtmr->rtmr_interval = 0;", "rtmr->rtmr_interval = -1;"),
    ]
    with tempfile.TemporaryDirectory() as cache:
        cold = bench.check(folder, "--cache-dir", cache)
        for name, file, old, new in edits:
            with large.edited(folder / file, old, new):
                warm = bench.check(folder, "--cache-dir", cache)
                cold = bench.check(folder) if old else cold
            row(name, f"{warm.seconds:.1f} s", f"{cold.seconds:.1f} s", f"{warm.seconds / cold.seconds:.2f}", warm.out == cold.out)


def shards(bench: Bench) -> None:
    table("A repository of three planted libraries", "Scan", "Findings", "Same report")
    for plant in ["xz-no-join", "libuv-early-free", "zstd-no-join"]:
        folder = bench.prepare(plant.split("-")[0], plant, "repository").parent
    whole = bench.check(folder, command="scan")
    parts = [bench.work / f"shard-{index}.json" for index in (1, 2)]
    for index, part in enumerate(parts, 1):
        bench.check(folder, f"--shard={index}/2", "--output", part, command="scan")
    merged = must([bench.canary, "merge", "--format=json", "--exit-zero", *parts], folder)
    row("Two shards, merged", merged.findings(), merged.out == whole.out)
    if shutil.which("sbatch"):
        row("On Slurm, with a task killed", "", run([BENCHMARKS / "../tests/slurm", bench.canary, folder], folder).code == 0)


def scaling(bench: Bench) -> None:
    table("Growth", "Threads", "Lines", "Findings", "Check", "Times the time", "Times the memory")
    for sizes in [[(4, 500), (4, 5000)], [(10, 100), (100, 100)]]:
        first = None
        for threads, functions in sizes:
            lines = generated.write(bench.work / "generated.c", threads, functions)
            must(["clang-22", "-g", "-c", *AS_BITCODE.split(), "generated.c", "-o", "generated.bc"], bench.work)
            result = bench.check(bench.work, "generated.bc")
            first = first or result
            ratios = [f"{result.seconds / first.seconds:.1f}", f"{result.megabytes / first.megabytes:.1f}"]
            row(threads, lines, result.findings(), cost(result), *ratios)


def cubes(bench: Bench) -> None:
    """The applications are too large to unroll, or give queries that are too large for Z3. So these are of the cases."""
    table("Hard queries", "Way", "Workers", "Split", "Decided by cubes", "Left undecided", "Time")
    cases = sorted(case for kind in ("idiom", "sync", "races") for case in (BENCHMARKS / "../tests/cases" / kind).glob("*.c"))
    longer = [("Whole, with 3 times the budget", 3, 0, jobs) for jobs in (1, 2)]
    for name, solver, splits, jobs in [("Whole", 1, 0, 1), *longer, ("With a second try", 1, 3, 2)]:
        config = bench.work / "budgets.toml"
        config.write_text(f"budgets = {{ solver = {solver * SOLVER_BUDGET}, splits = {splits}, slice-steps = 1000 }}\n")
        result = bench.check(bench.work, "-v", STATIC_RULES, f"--jobs={jobs}", "--config", config, *cases)
        keys = ("cubed_queries", "decided_by_cubes", "undecided_queries")
        row(name, jobs, *(sum(map(int, re.findall(rf"\b{key}: (\d+)", result.err))) for key in keys), f"{result.seconds:.1f} s")


def schedules(bench: Bench) -> None:
    """A search that its budget ends counts with the runs that it has made."""
    table("Schedules", "Way", "Bugs found", "Complete", "Runs", "Runs where all ways end", "Time")
    cases = sorted(case for kind in ("basic", "sync", "idiom", "explore") for case in (BENCHMARKS / "../tests/cases" / kind).glob("*.c"))
    ways = ["every", "reduced", "one", "common", "singletons"]
    results = {way: [bench.check(bench.work, case, "--schedules", way, command="explore") for case in cases] for way in ways}
    searches = {way: [json.loads(each.out)["summary"]["search"] for each in results[way]] for way in ways}
    ended = [index for index, search in enumerate(searches["every"]) if search["complete"]]
    for way in ways:
        found = sum(each.findings() > 0 for each in results[way])
        totals = [sum(search[key] for search in searches[way]) for key in ("complete", "runs")]
        seconds = sum(each.seconds for each in results[way])
        row(way, found, *totals, sum(searches[way][index]["runs"] for index in ended), f"{seconds:.0f} s")
    print(f"\nOf {len(cases)} programs, `every` ends on {len(ended)}.")


def confirm(bench: Bench) -> None:
    table("Confirming plants", "Plant", "Findings", "Confirmed", "Check")
    for plant in ["libuv-early-free", "xz-no-join", "xz-null-outbuf", "zstd-no-join", "webp-no-join", "sqlite-no-join", "leveldb-no-wait", "leveldb-no-retain", "rdkafka-no-join"]:
        result = bench.check(bench.prepare(plant.split("-")[0], plant), "--confirm")
        levels = [each["confidence"] for each in json.loads(result.out)["findings"]]
        row(plant, len(levels), levels.count("confirmed"), cost(result))


def rocksdb(bench: Bench) -> None:
    """The clean library differs in one unit, so only that one is compiled again."""
    table("RocksDB, from bitcode", "Library", "Results", "Where", "Check")
    folder, clean = bench.prepare("rocksdb", "rocksdb-no-wait"), bench.prepare("rocksdb")
    units, edited = objects(folder), "rocksdb/db/db_impl/db_impl.o"
    must(["make", "-s", "-j2", f"EXTRA={AS_BITCODE}", *units], folder)
    must(["make", "-s", f"EXTRA={AS_BITCODE}", edited], clean)
    for name, inputs in [("With the plant", units), ("Clean", [str(clean / unit) if unit == edited else unit for unit in units])]:
        result = bench.check(folder, *inputs)
        ends = [(each["source"]["function"], each["sink"]["function"]) for each in json.loads(result.out)["findings"]]
        row(name, len(ends), "; ".join(" to ".join(pair) for pair in ends), cost(result))


ALL: dict[str, Callable[[Bench], None]] = {
    section.__name__: section
    for section in [
        build, large.large, analyzer, plants, rules, rescan, shards, scaling, cubes, schedules, confirm, rocksdb, peer,
        workloads.recording, workloads.prediction, workloads.sanitizers, workloads.replays, cover.cover, cover.flaky,
    ]
}
