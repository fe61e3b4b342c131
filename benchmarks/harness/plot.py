"""Draws the time of canary and of saber on each subject, as SVG."""

import math

from measure import Run

LEFT, WIDTH, ROW, TOP = 90, 560, 38, 40
SHORTEST, LONGEST = 0.1, 300.0
TOOLS = [("canary", "#2068c8"), ("saber -dfree", "#b85408")]


def x(seconds: float) -> float:
    return LEFT + WIDTH * math.log(max(seconds, SHORTEST) / SHORTEST) / math.log(LONGEST / SHORTEST)


def draw(subjects: dict[str, tuple[Run, Run]]) -> str:
    bottom = TOP + ROW * len(subjects)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 110}" height="{bottom + 30}" '
        + 'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for tick in (0.1, 1, 10, 100):
        parts.append(f'<path d="M{x(tick):.0f} {TOP - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(tick):.0f}" y="{bottom + 16}" text-anchor="middle">{tick} s</text>')
    for column, (tool, colour) in enumerate(TOOLS):
        parts.append(f'<text x="{LEFT + 80 * column}" y="20" fill="{colour}" font-weight="bold">{tool}</text>')
    for index, (name, runs) in enumerate(subjects.items()):
        top = TOP + ROW * index
        parts.append(f'<text x="{LEFT - 8}" y="{top + 18}" text-anchor="end">{name}</text>')
        for offset, run, (_, colour) in zip((0, 15), runs, TOOLS):
            end, label = x(run.seconds), "stopped" if run.is_stopped else f"{run.seconds:.1f} s"
            parts.append(f'<rect x="{LEFT}" y="{top + offset}" width="{end - LEFT:.0f}" height="13" fill="{colour}"/>')
            parts.append(f'<text x="{end + 5:.0f}" y="{top + offset + 11}">{label}</text>')
    return "\n".join(parts) + "\n</svg>\n"
