"""The charts of docs/performance.md, drawn from the rows of its tables."""

import html
import math
import re
import statistics

from suite.page import ROOT
from suite.rows import Row, amount

IMAGES = ROOT / "docs" / "images"
WIDTH, LABELS, BARS, LINE = 900, 470, 340, 20
STYLE = """text{font:12px sans-serif;fill:#24292f}.title{font-weight:bold}.page{fill:#fff}
.ours{fill:#1f77b4}.theirs{fill:#9aa5b1}.missed{fill:#d9822b}
@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}}"""


def bar(line: int, label: str, length: float, kind: str, note: str) -> str:
    y = (line + 2) * LINE
    return (
        f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{html.escape(label)}</text>'
        f'<rect class="{kind}" x="{LABELS}" y="{y - 11}" width="{length * BARS:.1f}" height="14"/>'
        f'<text x="{LABELS + length * BARS + 6:.1f}" y="{y}">{html.escape(note)}</text>'
    )


def draw(name: str, title: str, shapes: list[str], lines: int) -> str:
    height = (lines + 2) * LINE
    IMAGES.mkdir(exist_ok=True)
    (IMAGES / name).write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}">\n'
        f'<style>{STYLE}</style>\n<rect class="page" width="100%" height="100%"/>\n'
        f'<text x="{WIDTH / 2}" y="16" text-anchor="middle" class="title">{title}</text>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
    return f"![{title}](images/{name})"


def draw_leads(rows: list[Row]) -> str:
    rows = [row for row in rows if (row.least_lead or 0) > 1]
    most = math.ceil(max(row.lead for row in rows))
    shapes = []
    for line, row in enumerate(rows):
        kind, note = "missed" if row.missed else "ours", f"{row.lead:.2f}× (target {row.target})"
        shapes.append(bar(line, f"{row.work}: {row.baseline}", row.lead / most * 0.9, kind, note))
    title = "Tierce's lead over each peer. More is better; orange is short of the target"
    return draw("leads.svg", title, shapes, len(rows))


def draw_hits(rows: list[Row]) -> str:
    cases: dict[str, dict[str, float]] = {}
    for row in rows:
        if re.fullmatch(r"L1 hit, [\d,]+ keys, .*", row.work):
            case = cases.setdefault(row.work, {f"{row.work}: Tierce": statistics.median(row.ours)})
            case[row.baseline] = statistics.median(row.theirs)
    most = max(max(case.values()) for case in cases.values())
    shapes, line = [], 0
    for case in cases.values():
        for place, (label, figure) in enumerate(case.items()):
            kind = "theirs" if place else "ours"
            shapes.append(bar(line + place, label, figure / most, kind, amount(figure, "ns")))
        line += len(case) + 1
    return draw("hits.svg", "Time for an L1 hit. Less is better", shapes, line - 1)
