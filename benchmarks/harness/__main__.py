"""Measures canary, and prints the tables of docs/benchmarks.md. `make bench` runs all of it."""

import argparse
from pathlib import Path

import sections
from measure import Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("canary", type=Path)
    parser.add_argument("work", type=Path, help="a folder outside any git checkout, which later runs reuse")
    parser.add_argument("--only", nargs="+", choices=sections.ALL, default=list(sections.ALL))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for name in args.only:
        sections.ALL[name](Bench(args.canary.resolve(), args.work.resolve()))


main()
