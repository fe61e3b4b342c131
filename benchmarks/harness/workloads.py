"""The benchmarks of `canary run`, on the applications that have a workload."""

import json
import re
import resource
import shutil
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from measure import BENCHMARKS, Bench, must, row, run, table

RULES = "--rules=static"
SANITIZERS = ["address", "thread"]
# Each report goes to a file, and the program goes on after it where it can.
OPTIONS = "log_path={}:detect_leaks=0:detect_stack_use_after_return=1:handle_segv=1:exitcode=0:second_deadlock_stack=1"
REPLAYS = 20
# For a workload that mostly sleeps, and would take long to use up its CPU time.
MOST_SECONDS = 45
# An input of each, and the command that compresses a file.
COMPRESSES = {
    "bgzip": ("input.txt", "./bgzip -@3 -c {} > /dev/null"),
    "pbzip2": ("input.txt", "./pbzip2 -c -p3 -b1 {} > /dev/null"),
    "x264": ("input.yuv", "./x264 --quiet --threads 3 --preset veryfast --input-res 64x64 -o out.264 {}"),
    "xz": ("configure", "src/xz/xz -0 -T3 --block-size=128k -c {} > /dev/null"),
}
Plant = dict[str, Any]


@dataclass
class App:
    name: str
    folder: Path
    workload: str
    plants: list[Plant]


def apps(bench: Bench) -> Iterator[App]:
    for path in sorted((BENCHMARKS / "apps").glob("*.toml")):
        about = tomllib.loads(path.read_text())
        if "workload" in about:
            folder = Path(must([BENCHMARKS / "apps/prepare", path, bench.canary], bench.work).out.strip())
            yield App(path.stem, folder, about["workload"], about.get("plant", []))


@contextmanager
def planted(plant: Plant, folder: Path) -> Iterator[None]:
    originals = {folder / edit["file"]: (folder / edit["file"]).read_bytes() for edit in plant["edit"]}
    try:
        for edit in plant["edit"]:
            path = folder / edit["file"]
            path.write_text(re.sub(edit["find"], edit["replace"], path.read_text("latin-1"), count=1), "latin-1")
        yield
    finally:
        for path, content in originals.items():
            path.write_bytes(content)


def names_both_ends(plant: Plant, text: str) -> bool:
    words = set(re.findall(r"~?\w+", text))
    return bool(words & set(plant["source_under"]) and words & set(plant["sink_under"]))


def canary_run(bench: Bench, app: App, *flags: str | Path) -> tuple[list[Any], str]:
    """Gives the confirmed findings, and the log."""
    command: list[str | Path] = [bench.canary, "run", "-v", "--format=json", *flags]
    result = run([*command, "--", "sh", "-ec", app.workload], app.folder)
    return json.loads(result.out)["findings"] if result.out else [], result.err


def is_confirmed(plant: Plant, findings: list[Any]) -> bool:
    return any(each["rule"] in plant["rules"] and names_both_ends(plant, json.dumps(each)) for each in findings)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Sanitized:
    """A copy of an application, whose recorded commands are run again with a sanitizer."""

    def __init__(self, bench: Bench, app: App, sanitizer: str) -> None:
        self.app, self.folder = app, bench.work / f"{app.name}-{sanitizer}"
        self.flags = [f"-fsanitize={sanitizer}"] if sanitizer else []
        self.record = json.loads((app.folder / ".canary/build.json").read_text())
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(app.folder, self.folder, symlinks=True)
        self.compile(list(range(len(self.record["compilations"]))))

    def moved(self, text: str) -> str:
        return text.replace(str(self.app.folder), str(self.folder))

    def compile(self, indices: list[int]) -> None:
        rules = [f"all: {' '.join(f'{index}.o' for index in indices)}"]
        for index in indices:
            each = self.record["compilations"][index]
            arguments = [self.moved(word) for word in each["arguments"]]
            is_source = re.compile(r".*\.(c|cc|cpp|o|a)|-o|-c|-l.*").fullmatch
            kept = [word for word, before in zip(arguments, ["", *arguments]) if before != "-o" and not is_source(word)]
            words = [*kept, *self.flags, "-w", "-c", self.moved(each["file"]), "-o", str(self.folder / f"{index}.o")]
            quoted = subprocess.list2cmdline(words).replace("$", "$$")
            rules.append(f"{index}.o:\n\tcd {self.moved(each['directory'])} && {quoted}")
        (self.folder / "sanitized.mk").write_text("\n".join(rules) + "\n")
        must(["make", "-sBj2", "-f", "sanitized.mk"], self.folder)
        for link in self.record["links"]:
            objects = [self.folder / f"{index}.o" for index in link["objects"] + link["archived"]]
            tool, *arguments = (self.moved(word) for word in link["recipe"]["arguments"])
            command: list[str | Path] = [tool, *self.flags, *objects, *arguments, "-o", self.moved(link["output"])]
            must(command, Path(self.moved(link["recipe"]["directory"])))

    def recompile(self, plant: Plant) -> None:
        """A header may be in any unit."""
        edited = {str(self.app.folder / edit["file"]) for edit in plant["edit"]}
        files = [each["file"] for each in self.record["compilations"]]
        self.compile([index for index, file in enumerate(files) if file in edited or not edited <= set(files)])

    def run(self) -> tuple[float, list[str]]:
        """Gives the time of one run of the workload, and its reports."""
        with tempfile.TemporaryDirectory() as logs:
            options = OPTIONS.format(f"{logs}/report")
            command = ["env", f"ASAN_OPTIONS={options}", f"TSAN_OPTIONS={options}", "setarch", "-R", "sh", "-ec", self.app.workload]
            seconds = run(command, self.folder, 60).seconds
            text = "".join(path.read_text(errors="replace") for path in Path(logs).iterdir())
        return seconds, re.split(r"(?m)^=====+$", text)

    def shows(self, plant: Plant, budget: float) -> bool:
        """Runs the workload until it has used that much CPU time."""
        with planted(plant, self.folder):
            self.recompile(plant)
            end, deadline, is_shown = cpu_seconds() + budget, time.monotonic() + MOST_SECONDS, False
            while not is_shown and cpu_seconds() < end and time.monotonic() < deadline:
                is_shown = any(names_both_ends(plant, report) for report in self.run()[1])
        self.recompile(plant)
        return is_shown


def logged(pattern: str, log: str) -> float:
    return float(re.findall(pattern, log)[0])


def recording(bench: Bench) -> None:
    columns = ["Plain", "Recorded", "ThreadSanitizer", "After the twin is built", "Whole command"]
    table("The cost of a native run", "Application", *columns)
    slowdowns = []
    for app in apps(bench):
        plain = median(run(["sh", "-ec", app.workload], app.folder).seconds for _ in range(3))
        sanitized = Sanitized(bench, app, "thread")
        theirs = median(sanitized.run()[0] for _ in range(3))
        logs = [canary_run(bench, app, "--runs=1")[1] for _ in range(3)]
        recorded = median(logged(r"run 1 took ([\d.]+) s", log) for log in logs)
        start = time.monotonic()
        log = canary_run(bench, app)[1]
        whole = time.monotonic() - start
        after_twin = whole - logged(r"([\d.]+) s\] built", log)
        first = logged(r"run 1 took ([\d.]+) s", log)
        slowdowns.append((recorded / plain, theirs / plain))
        ratios = [*slowdowns[-1], after_twin / first, whole / first]
        row(app.name, f"{plain:.3f} s", *(f"{ratio:.1f}" for ratio in ratios))
    row("Geometric mean", "", *(f"{geometric_mean(each):.1f}" for each in zip(*slowdowns)), "", "")


def prediction(bench: Bench) -> None:
    """One process compresses an input, and then ten copies of it."""
    table("Prediction, with ten times the input", "Application", "Events", "Time", "Growth of the events", "Growth of the time")
    for app in filter(lambda app: app.name in COMPRESSES, apps(bench)):
        name, command = COMPRESSES[app.name]
        measured = []
        for copies in (1, 10):
            path = bench.work / f"{copies}-{name}"
            path.write_bytes((app.folder / name).read_bytes() * copies)
            logs = [canary_run(bench, replace(app, workload=command.format(path)), "--runs=1")[1] for _ in range(3)]
            patterns = [r"predicting from its (\d+) event", r"events? took ([\d.]+) s"]
            measured.append([median(logged(pattern, log) for log in logs) for pattern in patterns])
        (events, seconds), (more, longer) = measured
        row(app.name, f"{events:.0f}", f"{seconds * 1000:.1f} ms", f"{more / events:.1f}", f"{longer / seconds:.1f}")


def sanitizers(bench: Bench) -> None:
    """Each sanitizer gets the CPU time that canary has spent once its twins were built."""
    table("Beside the sanitizers", "Plant", "canary", "CPU time", "AddressSanitizer", "ThreadSanitizer")
    for app in filter(lambda app: app.plants, apps(bench)):
        copies = [Sanitized(bench, app, sanitizer) for sanitizer in SANITIZERS]
        for plant in app.plants:
            with planted(plant, app.folder):
                canary_run(bench, app, RULES, "--runs=1")
                start = cpu_seconds()
                findings, _ = canary_run(bench, app, RULES)
                budget = cpu_seconds() - start
            theirs = [copy.shows(plant, budget) for copy in copies]
            row(f"{app.name}, `{plant['name']}`", is_confirmed(plant, findings), f"{budget:.1f} s", *theirs)


def replays(bench: Bench) -> None:
    table("Replays, and the reordering of pointer flow", "Plant", "Confirmed", "Without reordering", f"Hits in {REPLAYS} replays")
    for app in apps(bench):
        for plant in app.plants:
            with planted(plant, app.folder), tempfile.TemporaryDirectory() as saved:
                findings, _ = canary_run(bench, app, RULES, "--save-schedules", saved)
                without, _ = canary_run(bench, app, RULES, "--no-flow-reordering")
                messages = [each["message"] for each in findings if is_confirmed(plant, [each])]
                files = [file for file in sorted(Path(saved).iterdir()) if json.loads(file.read_text())["message"] in messages]
                hits = [sum(bool(canary_run(bench, app, "--replay", file)[0]) for _ in range(REPLAYS)) for file in files[:1]]
            row(f"{app.name}, `{plant['name']}`", bool(messages), is_confirmed(plant, without), hits[0] if hits else "")
