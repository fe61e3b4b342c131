"""What `score` and `review` share: running canary, reading its SARIF, and applying a plant."""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PREPARE_APP = Path(__file__).resolve().parent / "apps/prepare"
MEMORY_RULES = {
    "use-after-free", "double-free", "null-dereference", "uninitialized-pointer", "use-after-scope",
}  # fmt: skip
STATIC_RULES = MEMORY_RULES | {"data-race", "deadlock", "sync-misuse"}
Result = dict[str, Any]


@dataclass
class Run:
    results: list[Result]
    error: str
    seconds: float
    megabytes: int


def collect(
    args: argparse.Namespace, command: list[Any], folder: Path, rules: set[str], tail: Sequence[str] = ()
) -> Run:
    """Run a command that writes a report, and read that. Memory is that of the largest process."""
    with tempfile.TemporaryDirectory() as scratch:
        report, log = Path(scratch, "report.sarif"), Path(scratch, "log")
        command = [*command, "--rules", ",".join(sorted(rules)), "--format", "sarif", "--output", report]
        command += [*args.flag, *tail]
        start = time.monotonic()
        with log.open("w") as sink:
            process = subprocess.Popen(command, cwd=folder, stdout=sink, stderr=sink)
        timer = threading.Timer(args.timeout, process.kill)
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        code = os.waitstatus_to_exitcode(status)
        run = Run([], "", time.monotonic() - start, usage.ru_maxrss // 1024)
        if code not in (0, 1) or not report.exists():
            run.error = f"exit {code} after {run.seconds:.0f} s: {log.read_text()[-200:].strip()}"
            return run
        run.results = [r for each in json.loads(report.read_text())["runs"] for r in each["results"]]
        if bool(run.results) != bool(code):
            run.error = f"exit {code} with {len(run.results)} results"
        return run


def place(result: Result) -> tuple[str, int]:
    physical = result["locations"][0].get("physicalLocation", {})
    name = Path(physical.get("artifactLocation", {}).get("uri", "")).name
    return name, physical.get("region", {}).get("startLine", 0)


def function_names(node: Any) -> Iterator[str]:
    """Every logical location's name under a SARIF node."""
    if isinstance(node, dict):
        for location in node.get("logicalLocations", []):
            yield location.get("fullyQualifiedName") or location.get("name", "")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from function_names(child)


def shows(plant: dict[str, Any], result: Result) -> bool:
    """Whether the result has the plant's rule, with its source and its sink in different threads."""
    if result["ruleId"] not in plant.get("rules", [plant.get("rule")]):
        return False
    for flow in result.get("codeFlows", []):
        threads = [set(re.findall(r"~?\w+", " ".join(function_names(t)))) for t in flow["threadFlows"]]
        for one, other in itertools.permutations(threads, 2):
            if one & set(plant["source_under"]) and other & set(plant["sink_under"]):
                return True
    return False


@contextmanager
def planted(plant: dict[str, Any], folder: Path) -> Iterator[None]:
    """Apply the plant's edits in place, and undo them afterwards."""
    originals = {folder / edit["file"]: (folder / edit["file"]).read_bytes() for edit in plant["edit"]}
    try:
        for edit in plant["edit"]:
            path = folder / edit["file"]
            text, count = re.subn(edit["find"], edit["replace"], path.read_text("latin-1"), count=1)
            if count == 0:
                sys.exit(f"{plant['name']}: nothing in {edit['file']} matches {edit['find']!r}")
            path.write_text(text, "latin-1")
        yield
    finally:
        for path, content in originals.items():
            path.write_bytes(content)


def prepare_app(args: argparse.Namespace, path: Path) -> Path:
    command = [PREPARE_APP, path, args.binary]
    return Path(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip())
