"""Runs `./program` on each input of a JSON file, for so many seconds at most, and prints what it has printed."""

import json
import subprocess
import sys
from pathlib import Path


def output(arguments: list[int | str], text: str, limit: float) -> str | None:
    try:
        done = subprocess.run(["./program", *map(str, arguments)], input=text, capture_output=True, text=True, timeout=limit, check=False)
    except subprocess.TimeoutExpired:
        return None
    return done.stdout if done.returncode == 0 else None


inputs = json.loads(Path(sys.argv[1]).read_text())
print(json.dumps([output(arguments, text, float(sys.argv[2])) for arguments, text in inputs]))
