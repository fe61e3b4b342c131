"""Runs a command under a cap, and measures its time and the memory of all its processes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent
MOST_MEGABYTES = 10_000
SAMPLE_SECONDS = 0.05


@dataclass
class Run:
    seconds: float
    megabytes: int
    out: str
    err: str
    code: int
    is_stopped: bool

    def findings(self) -> int:
        return len(json.loads(self.out)["findings"])


def tree_kilobytes(pid: int) -> int:
    """A page that several processes share is counted once."""
    total = 0
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        total += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(tree_kilobytes(int(child)) for child in children.read_text().split())
    return total


def run(command: Sequence[str | Path], folder: Path, limit: float = 900) -> Run:
    """Memory is the peak of the largest process, or the sampled sum of them all if that is more."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start, done = time.monotonic(), threading.Event()
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err, start_new_session=True)
        peak, is_stopped = 0, False

        def watch() -> None:
            nonlocal peak, is_stopped
            # Reading the pages of a large process slows it, so a long run is sampled less often.
            while not done.wait(SAMPLE_SECONDS + (time.monotonic() - start) / 20):
                peak = max(peak, tree_kilobytes(process.pid))
                if peak > MOST_MEGABYTES * 1024:
                    stop()

        def stop() -> None:
            nonlocal is_stopped
            is_stopped = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(limit, stop)
        timer.start()
        threading.Thread(target=watch).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            stop()
            raise
        finally:
            done.set()
            timer.cancel()
        seconds = limit if is_stopped else time.monotonic() - start
        out.seek(0)
        err.seek(0)
        code = os.waitstatus_to_exitcode(status)
        return Run(seconds, max(peak, usage.ru_maxrss) // 1024, out.read(), err.read(), code, is_stopped)


def must(command: Sequence[str | Path], folder: Path, limit: float = 3600) -> Run:
    result = run(command, folder, limit)
    if result.code != 0:
        raise SystemExit(f"{command[0]} {command[1]} failed in {folder}:\n{result.err[-2000:]}")
    return result


@dataclass
class Bench:
    canary: Path
    work: Path

    def check(self, folder: Path, *flags: str | Path, command: str = "check") -> Run:
        """Starts with an empty cache, unless the flags name one."""
        with tempfile.TemporaryDirectory() as cache:
            cold = [] if "--cache-dir" in flags else ["--cache-dir", cache]
            return must([self.canary, command, "--format=json", "--exit-zero", *cold, *flags], folder)

    def prepare(self, subject: str, plant: str | None = None, under: str = "") -> Path:
        folder = self.work / under / (plant or subject)
        if not folder.exists():
            planted = ["--plant", str(BENCHMARKS / f"corpus/plants/{plant}.toml")] if plant else []
            try:
                must([BENCHMARKS / "corpus/prepare", subject, folder, *planted], self.work)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return folder


def row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))
