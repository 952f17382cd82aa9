"""The measured parts of docs/performance.md: a summary of the kept runs, and the latest whole."""

import re

from suite import charts, page
from suite.rows import Row
from suite.runs import Runs
from suite.sections import SECTIONS

PAGE = page.ROOT / "docs" / "performance.md"

# The section and the rows of each line of the summary. A line has one range for each baseline.
HEADLINES = {
    "L1 hits, one thread": ("l1", "L1 hit, 1 thread"),
    "L1 hits, two threads": ("l1", "L1 hit, 2 threads"),
    "Half the reads missing, no Redis, one thread": ("through", "Half missing, 1 thread"),
    "The same on two threads": ("through", "Half missing, 2 threads"),
    "Misses on loops and scans, from cold": ("loops", "Misses on .*"),
    "L2 hits, 64 threads": ("l2", "L2 hit, 64 blocking callers"),
    "L2 hits, async": ("l2", "L2 hit, 64 in flight"),
    "All three levels on two traces, by CPU": ("web12|orm-busy", r"\S+, CPU with Redis's"),
    "The same with 5% writes": ("web12|orm-busy", r".* writes, CPU with Redis's"),
    "A cold miss with a space's loader": ("blocking", "Cold miss, on a worker"),
    "Cold keys in batches, and warming": ("blocking|async", "Cold miss(, 64 keys a call)?|Warming"),
    "A lone write": ("blocking", "Set|Invalidate"),
    "64 writes at a time, async": ("async", "Set|Invalidate"),
    "Filling or setting 64 KB and 1 MB": ("blocking", "(Cold miss|Set), (64 KB|1 MB)"),
    "Redis's CPU for a write to 50 nodes, 200 a second": ("fleet", ".*, 200 a second"),
    "The same at 5,000 a second": ("fleet", ".*, 5,000 a second"),
    "Sidecar: L1 hits, 64 pipelined": ("sidecar", "Sidecar L1 hit, depth 64"),
    "Sidecar: a lone write": ("commands", "SET|DEL"),
    "Sidecar: 64 writes pipelined": ("commands", "(SET|DEL), 64 pipelined"),
}


def span(rows: list[Row]) -> str:
    leads = sorted(row.lead for row in rows)
    ends = dict.fromkeys(f"{lead:.{2 if lead < 2 else 1}f}" for lead in (leads[0], leads[-1]))
    text = f"{' to '.join(ends)}×"
    return f"**{text}**" if any(row.missed for row in rows) else text


def headline(runs: dict[str, Runs], sections: str, works: str) -> str:
    by_baseline: dict[str, list[Row]] = {}
    for results in (results for name in sections.split("|") for results in runs[name]):
        for row in results:
            if isinstance(row, Row) and row.target and re.fullmatch(works, row.work):
                by_baseline.setdefault(row.baseline, []).append(row)
    if not by_baseline:
        raise LookupError(f"{sections} has no row with a target that is called {works}")
    return "; ".join(f"{span(rows)} {baseline}" for baseline, rows in by_baseline.items())


def summary(runs: dict[str, Runs]) -> list[str]:
    count = min(map(len, runs.values()))
    lines = [[work, headline(runs, *rows)] for work, rows in HEADLINES.items()]
    heading = f"Tierce's lead, over {count} run{'s' * (count > 1)}"
    return [page.markdown([["Work", heading], ["---", "---"], *lines])]


def details(runs: dict[str, Runs]) -> list[str]:
    versions = (
        f"C compiler {page.first_line('cc', '-dumpfullversion')}",
        page.first_line("java", "--version"),
        page.first_line("go", "env", "GOVERSION"),
    )
    rows = [row for section in runs.values() for row in section[-1] if isinstance(row, Row)]
    blocks = [
        page.paragraph(f"{page.machine(*versions)} What follows is from the latest run."),
        charts.draw_leads(rows),
        charts.draw_hits(rows),
    ]
    for name, section in SECTIONS.items():
        rows = [row for row in runs[name][-1] if isinstance(row, Row)]
        blocks += [f"## {section.title}", page.paragraph(section.method)]
        blocks += [page.table(rows)] if rows else []
        blocks += [f"```\n{text}\n```" for text in runs[name][-1] if isinstance(text, str)]
    return blocks


def write(runs: dict[str, Runs]) -> None:
    page.replace_part(PAGE, "./dev bench all --write, the summary", summary(runs))
    page.replace_part(PAGE, "./dev bench all --write", details(runs))
    print("", *summary(runs), f"\nWrote {PAGE.relative_to(page.ROOT)}", sep="\n")
