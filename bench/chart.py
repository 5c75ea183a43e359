"""Draws each stage's share of the machine's limit as an SVG, with the peer's share where one was run.

It reads the JSON of `motet bench --json` and of compare.py. For a stage in both it takes the comparison, so that the
two bars come from the same rounds.
"""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from harness import ROOT, replacing
from rounds import summarise

# Middle tones, which show on a white page and on a black one.
OURS, THEIRS, INK = "#2f81f7", "#8c959f", "#747d87"
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 760, 160, 160, 72, 14, 9


class Stage(NamedTuple):
    share: float
    bound: str
    peer: str = ""
    peer_share: float = 0


def stages_of(reports: list[dict[str, Any]]) -> dict[str, Stage]:
    stages: dict[str, Stage] = {}
    for report in reports:
        results = report.get("results", {})
        stages |= {name: Stage(r["share"], r["bound"]) for name, r in results.items() if r["share"] is not None}
    for report in reports:
        for name, case in report.get("cases", {}).items():
            summary, bound = summarise(case["rounds"]), case["rounds"][-1]["motet"]["bound"]
            stages[name] = Stage(summary.share, bound, case["peer"], summary.peer_share)
    return dict(sorted(stages.items()))


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(stages: dict[str, Stage], machine: str) -> str:
    n_quarters = max(4, math.ceil(4 * max(max(stage.share, stage.peer_share) for stage in stages.values())))
    scale = (WIDTH - LEFT - RIGHT) * 4 / n_quarters
    title = "Share of the machine's limit, on random weights"
    marks, y = [], TOP
    for name, stage in stages.items():
        marks.append(text(LEFT - 8, y + BAR - 3, name, "end"))
        bars = [(stage.share, OURS, f"Motet {stage.share:.0%} of {stage.bound}")]
        if stage.peer:
            bars.append((stage.peer_share, THEIRS, f"{stage.peer} {stage.peer_share:.0%}"))
        for share, colour, label in bars:
            marks.append(f'<rect x="{LEFT}" y="{y}" width="{share * scale:.1f}" height="{BAR - 1}" fill="{colour}"/>')
            marks.append(text(LEFT + share * scale + 6, y + BAR - 3, label))
            y += BAR
        y += GAP
    grid = []
    for quarter in range(n_quarters + 1):
        x = LEFT + scale * quarter / 4
        grid.append(f'<path d="M{x:.1f} {TOP - 6}V{y}" stroke="{INK}" opacity="0.25"/>')
        grid.append(text(x, TOP - 12, f"{quarter / 4:.0%}", "middle"))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" role="img"'
        f' font-family="sans-serif" font-size="12" fill="{INK}">\n<title>{title}</title>\n'
        f'<text x="8" y="18" font-size="15" font-weight="bold">{title}</text>'
    )
    return "\n".join([opening, text(8, 36, machine), *grid, *marks, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "docs/speed.svg")
    options = parser.parse_args()
    try:
        reports = [json.loads(path.read_bytes()) for path in options.reports]
        stages = stages_of(reports)
    except (OSError, ValueError, LookupError, AttributeError) as error:
        parser.error(f"give the JSON of motet bench --json or of compare.py ({error})")
    machines = {f"{report['cpu']}; threads: {report['threads']}" for report in reports if "cpu" in report}
    if not stages or len(machines) > 1:
        parser.error("the reports must hold shares, from one CPU and one number of threads")
    with replacing(options.output) as path:
        path.write_text(draw(stages, "".join(machines)), encoding="utf-8")


if __name__ == "__main__":
    main()
