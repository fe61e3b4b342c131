"""Edits of C and C++ that change no finding: the sort that most commits are made of."""

import itertools
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BODY = r"(?m)^(\w[^;={}#]*\)\s*\{)"

# What each kind looks for, and what it puts there.
KINDS = {
    "comment": (BODY, r"\1\n/* What follows is as it was. */\n"),
    "log": (BODY, r'\1 __builtin_printf("at line %d\\n", __LINE__);'),
    "unused-function": (r"\Z", r"\nint spare_total;\nint spare_add(int more) { return spare_total += more; }\n"),
    "local-sum": (BODY, r"\1 { int spare = 0; for (int i = 0; i < 3; i++) spare += i; (void)spare; }"),
    "same-condition": (r"(?m)^([ \t]+if ?\()(.*\))$", r"\1!!(\2)"),
    "debug-branch": (BODY, r'\1 { static const int traces = 0; if (traces) __builtin_printf("trace\\n"); }'),
    "message": (r'(?m)^([ \t]+.*(?:printf|ERROR|error|_log|LOG_\w+) ?\([^"\n]*")(\w)', r"\1note: \2"),
    "do-while": (r"(?m)(?<=;\n)([ \t]+)(\w+ ?\(.*\);)$", r"\1do { \2 } while (0);"),
    "named-result": (r"(?m)(?<=;\n)([ \t]+)return (-?\d+);$", r"\1{ int result = \2; return result; }"),
    "assertion": (BODY, r"\1 { int count = 1; if (count < 0) __builtin_abort(); }"),
}  # fmt: skip


@dataclass
class Edit:
    kind: str
    file: Path
    line: int
    text: str


def function_at(text: str, match: re.Match[str]) -> str:
    heads = re.findall(BODY, text[: match.end()])
    return "".join(re.findall(r"(\w+) ?\(", heads[-1])[:1]) if heads else ""


def candidates(kind: str, files: list[Path], favoured: set[str], chance: random.Random) -> Iterator[Edit]:
    """Every place for an edit of that kind, in a random order, but first in those functions. Some may not compile."""
    pattern, replacement = KINDS[kind]
    texts = {file: file.read_text("latin-1") for file in files}
    places = [(file, match) for file, text in texts.items() for match in re.finditer(pattern, text)]
    chance.shuffle(places)
    places.sort(key=lambda place: bool(favoured) and function_at(texts[place[0]], place[1]) not in favoured)
    for file, match in places:
        before, after = texts[file][: match.start()], texts[file][match.end() :]
        yield Edit(kind, file, before.count("\n") + 1, before + match.expand(replacement) + after)


def kinds(count: int) -> list[str]:
    return list(itertools.islice(itertools.cycle(KINDS), count))
