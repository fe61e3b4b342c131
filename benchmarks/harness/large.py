"""The benchmarks on programs of hundreds of thousands of lines, and more."""

import json
import re
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import BENCHMARKS, Bench, Run, must, row, run, table

# One more statement in a function that threads run: the file, a line of it, and what is added to that.
EDITS = {
    "git": ("builtin/grep.c", "opt->output_priv = w;", " w->done = 0;"),
    "ffmpeg": ("libavcodec/pthread_frame.c", "av_frame_unref(p->frame);", " p->result = 0;"),
    "poco": ("Foundation/src/ThreadPool.cpp", "pTarget->run();", " _idle = false;"),
}
# valgrind and canary spell the names of C++ differently.
IN_C = ["git", "ffmpeg"]


def path_of(name: str) -> Path:
    return BENCHMARKS / f"apps/large/{name}.toml"


@contextmanager
def edited(path: Path, old: str, new: str) -> Iterator[None]:
    text = path.read_text()
    if old not in text:
        raise SystemExit(f"{path} has no {old}")
    path.write_text(text.replace(old, new, 1))
    try:
        yield
    finally:
        path.write_text(text)


def really_run(folder: Path, workload: str) -> set[str]:
    """The program's own functions that its workload calls."""
    with tempfile.TemporaryDirectory() as out:
        flags = ["--tool=callgrind", "--trace-children=yes", "--compress-strings=no", "--separate-recs=1"]
        must(["valgrind", *flags, f"--callgrind-out-file={out}/%p", "sh", "-ec", workload], folder)
        lines = [line for path in Path(out).iterdir() for line in path.read_text().splitlines()]
    names, is_own = set(), False
    for line in lines:
        if line.startswith("ob="):
            is_own = line.startswith(f"ob={folder}")
        elif is_own and re.fullmatch(r"fn=[A-Za-z_]\w*", line):
            names.add(line.removeprefix("fn="))
    return names


def reach(bench: Bench, name: str, folder: Path, cold: Run, cache: str) -> list[object]:
    summary = json.loads(cold.out)["summary"]
    linked = sum(map(int, re.findall(r"linked .* in (\d+) function", cold.err)))
    share = ""
    if name in IN_C:
        graph = must([bench.canary, "dump", "threads", "--dot", "--cache-dir", cache], folder).out
        ran = really_run(folder, tomllib.loads(path_of(name).read_text())["workload"])
        reached = ran & set(re.findall(r'label = "(\w+)"', graph))
        share = f"{len(reached)} of {len(ran)}"
    funnel = [summary["funnel"][key] for key in ("sources", "paths", "refuted", "likely", "possible", "cut")]
    return [name, f"{summary['functions']} of {linked}", share, *funnel]


def large(bench: Bench) -> None:
    """The check with one worker is of the edited program, so its bytes test the cache and `--jobs` at once."""
    table("Large programs", "Subject", "Build", "Cold check", "Memory", "Ratio", "Gain of two", "Rescan", "Ratio", "Same report")
    reaches, scores = [], []
    for name, (file, line, more) in EDITS.items():
        folder = Path(must([BENCHMARKS / "apps/prepare", path_of(name), bench.canary], bench.work).out.strip())
        for path in folder.rglob("*.o"):
            path.unlink()
        made = must(["sh", "-ec", tomllib.loads(path_of(name).read_text())["build"]], folder)
        with tempfile.TemporaryDirectory() as cache:
            cold = bench.check(folder, "-v", "--jobs=2", "--cache-dir", cache)
            with edited(folder / file, line, line + more):
                warm = bench.check(folder, "--jobs=2", "--cache-dir", cache)
                alone = bench.check(folder, "--jobs=1")
            ratios = [f"{ratio:.2f}" for ratio in (cold.seconds / made.seconds, alone.seconds / cold.seconds)]
            rescan = [f"{warm.seconds:.1f} s", f"{warm.seconds / cold.seconds:.2f}", warm.out == alone.out]
            row(name, f"{made.seconds:.1f} s", f"{cold.seconds:.1f} s", f"{cold.megabytes} MB", *ratios, *rescan)
            reaches.append(reach(bench, name, folder, cold, cache))
            scores.append(run([BENCHMARKS / "score", "apps", bench.canary, path_of(name), f"--flag=--cache-dir={cache}"], bench.work))
    columns = ["Sources", "Paths", "Refuted", "Likely", "Possible", "Cut"]
    table("What is reached", "Subject", "Linked functions", "Functions that really run", *columns)
    for cells in reaches:
        row(*cells)
    print("\n## Plants in large programs\n\n", *(each.out + each.err for each in scores), sep="", flush=True)
