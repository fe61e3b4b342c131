"""The benchmarks of `canary cover` and `canary run --enforce`, on the programs of `benchmarks/cover`."""

import json
import random
import shutil
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import BENCHMARKS, Bench, must, row, table

INPUTS = 1000
TIMED_RUNS = 5
# In seconds: a plain run of a small input that takes longer has hung.
HANG = 0.5
FILES = 400

# The arguments, and what is read.
Input = tuple[list[int | str], str]


@dataclass
class Subject:
    source: str
    draw: Callable[[random.Random], Input]
    # An input that takes a few seconds.
    large: Input | None = None


def numbers(*ranges: tuple[int, int]) -> Callable[[random.Random], Input]:
    return lambda chance: ([chance.randint(*each) for each in ranges], "")


def some_files(chance: random.Random) -> Input:
    """One name in eleven is of no file."""
    names = [f"texts/small-{chance.randrange(44)}\n" for _ in range(chance.randrange(30))]
    return [chance.choice(["a", "ab", "abc", "cab", "zz"])], "".join(names)


SEED = (0, 10**6)
SUBJECTS = [
    Subject("options.c", numbers((1, 8), (0, 60), (0, 3), SEED), ([4, 100_000, 1400], "")),
    Subject("walks.cpp", numbers((1, 8), (0, 200), SEED), ([4, 90_000_000], "")),
    Subject("transform.c", numbers((1, 8), (0, 6), (0, 1), SEED), ([4, 14, 0], "")),
    Subject("factor.c", numbers((0, 40), SEED), ([3400], "")),
    Subject("radix.c", numbers((0, 3000), (0, 8), SEED), ([200_000_000, 8], "")),
    Subject("scan.c", some_files, (["abcabcabcab"], "".join(f"texts/large-{number % FILES}\n" for number in range(30 * FILES)))),
]
FIGURE = Subject("figure.c", numbers((-2, 2)))
ACCOUNTS = Subject("accounts.c", numbers((2000, 6000)))
DIGEST = Subject("digest.c", numbers((100, 119)))


def write_texts(folder: Path) -> None:
    chance = random.Random(0)
    (folder / "texts").mkdir()
    for kind, count, most in [("small", 40, 12), ("large", FILES, 12_000)]:
        lines = ["".join(chance.choices("abc ", k=60)) + "\n" for _ in range(2000)]
        for number in range(count):
            (folder / f"texts/{kind}-{number}").write_text("".join(chance.choices(lines, k=chance.randrange(most))))


def prepare(bench: Bench, subject: Subject) -> Path:
    folder = bench.work / "cover" / subject.source
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    shutil.copy(BENCHMARKS / "cover" / subject.source, folder)
    compiler = "clang++-22" if subject.source.endswith(".cpp") else "clang-22"
    must([bench.canary, "build", "--", compiler, "-O2", "-pthread", subject.source, "-lm", "-o", "program"], folder)
    if subject.draw is some_files:
        write_texts(folder)
    return folder


def outputs(bench: Bench, folder: Path, inputs: list[Input], is_enforced: bool) -> list[str | None]:
    """What the program prints for each input. It is `None` where it fails or hangs."""
    (folder / "inputs.json").write_text(json.dumps(inputs))
    each: list[str | Path] = [sys.executable, BENCHMARKS / "harness/each_input.py", "inputs.json", str(60 if is_enforced else HANG)]
    command: list[str | Path] = [bench.canary, "run", "--enforce=set.json", "--", *each] if is_enforced else each
    found: list[str | None] = json.loads(must(command, folder).out)
    return found


def cost(bench: Bench, folder: Path, large: Input) -> list[str]:
    """The enforced time is that of the whole command, with a warm cache."""
    (folder / "input").write_text(large[1])
    plain: list[str | Path] = ["sh", "-c", f"./program {' '.join(map(str, large[0]))} < input"]
    enforced: list[str | Path] = [bench.canary, "run", "--enforce=set.json", "--", *plain]
    pairs = [(must(plain, folder).seconds, must(enforced, folder).seconds) for _ in range(TIMED_RUNS)]
    times = [statistics.median(each) for each in zip(*pairs, strict=True)]
    return [f"{times[0]:.2f} s", f"{times[1] / times[0]:.2f}"]


def could_be(plain: str | None, enforced: str | None) -> bool:
    """Threads may print their lines in any order, but each line whole."""
    return plain is not None and enforced is not None and sorted(plain.splitlines()) == sorted(enforced.splitlines())


def cover(bench: Bench) -> None:
    columns = ["Program", "Schedules", "Epochs", "Complete", "Cover", f"Of {INPUTS:,} inputs, as a plain run", "Plain", "Enforced"]
    table("Input-covering schedules", *columns)
    for subject in [FIGURE, *SUBJECTS]:
        folder, chance = prepare(bench, subject), random.Random(1)
        covering = must([bench.canary, "cover", "--output=set.json"], folder, limit=600)
        found = json.loads((folder / "set.json").read_text())
        size = [sum(len(epoch["schedules"]) for epoch in found["epochs"]), len(found["epochs"]), "yes" if found["complete"] else "no"]
        if subject.large:
            inputs = [subject.draw(chance) for _ in range(INPUTS)]
            same = sum(map(could_be, outputs(bench, folder, inputs, False), outputs(bench, folder, inputs, True)))
            row(subject.source, *size, f"{covering.seconds:.1f} s", same, *cost(bench, folder, subject.large))
        else:
            row(subject.source, *size, f"{covering.seconds:.1f} s", "", "", "")


def flaky(bench: Bench) -> None:
    table("Flaky programs", "Program", "Runs", "Inputs", "Hangs", "Outputs")
    for subject in [ACCOUNTS, DIGEST]:
        folder, chance = prepare(bench, subject), random.Random(1)
        must([bench.canary, "cover", "--output=set.json"], folder)
        distinct = [subject.draw(chance) for _ in range(20)]
        for is_enforced in [False, True]:
            inputs = distinct * (INPUTS // len(distinct) if is_enforced else 5)
            found = outputs(bench, folder, inputs, is_enforced)
            pairs = {(str(each), output) for each, output in zip(inputs, found, strict=True) if output is not None}
            kind = "enforced" if is_enforced else "plain"
            row(subject.source, f"{len(inputs):,} {kind}", len({str(each) for each in inputs}), found.count(None), len(pairs))
