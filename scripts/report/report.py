"""Turns the harness's results into the tables and charts of docs/performance.md.

report.py merge PART FILE [SOFTWARE...]   keeps FILE's rows in docs/performance/PART.json
report.py render                          rewrites the charts and the generated sections
"""

import datetime
import json
import os
import platform
import re
import sys
from pathlib import Path

from charts import Bar, ratio_chart, times

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGE, FOLDER = DOCS / "performance.md", DOCS / "performance"
PARTS = ["library", "server", "persistence"]

# The second half of a case's name.
DATA = {
    "1m": "1M members",
    "1m-long": "1M long members",
    "1k": "1,000 members",
    "10m": "10M members",
    "words": "348k words",
    "1m-words": "1M words",
    "100k-keys": "100,000 keys",
    "10k-keys": "10,000 keys",
    "1m-equal": "1M equal scores",
    "100k-equal": "100,000 equal scores",
    "1m-rising": "1M timestamps",
    "100k-rising": "100,000 timestamps",
    "500k-pair": "two sets of 500,000",
    "50k-pair": "two sets of 50,000",
    "per-member": "per member, at 1M",
    "per-key": "per key of ten members",
    "pipelined": "pipeline 64",
    "1-client": "1 client, unpipelined",
    "32-clients": "32 clients, unpipelined",
    "other": "pipeline 64",
    "stall": "longest ZSCORE beside it",
    "5m": "5M members",
    "500k-keys": "500,000 keys",
    "500k": "500,000 members",
    "50k-keys": "50,000 keys",
}

# Each generated section: its part, its data, and its chart's title.
SECTIONS = {
    "million": ("library", ["1m"], "Library, 1M members of 12 to 14 bytes"),
    "sizes": ("library", ["1m-long", "1k", "words", "1m-words", "10m"], "Library, other members and sizes"),
    "shapes": (
        "library",
        ["100k-keys", "10k-keys", "1m-equal", "100k-equal", "1m-rising", "100k-rising", "500k-pair", "50k-pair"],
        "Library, small keys, ties, queues and set algebra",
    ),
    "memory": ("library", ["per-member", "per-key"], None),
    "server": ("server", ["pipelined", "1-client", "32-clients"], "Server, 1M members, one core"),
    "stalls": ("server", ["stall"], None),
    "commands": ("server", ["other"], "Server, the other commands"),
    "persistence": ("persistence", ["5m", "500k-keys", "500k", "50k-keys"], None),
}

HEADLINE = ["scan", "write-scan-1", "zadd-1", "zadd-16", "zscore-2", "zrank-2", "top10-2", "mixed-2", "mixed-16"]


def machine():
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cpu[1] if cpu else platform.machine()}, {cores} cores, {gibibytes:.0f} GiB, {platform.system()}"


def load(part):
    path = FOLDER / f"{part}.json"
    return json.loads(path.read_text()) if path.exists() else {"rows": []}


def merge(part, file, *software):
    """New rows replace their namesakes. Rows from other hardware are not kept beside them."""
    kept = load(part)
    rows = kept["rows"] if kept.get("machine") == machine() else []
    rows = {(row["case"], row["unit"]): row for row in rows + json.loads(Path(file).read_text())}
    for row in rows.values():
        for figure in row["figures"]:
            figure["samples"] = [float(f"{sample:.4g}") for sample in figure["samples"]]
    about = {"machine": machine(), "software": ", ".join(software), "date": str(datetime.date.today())}
    lines = ",\n".join(json.dumps(row) for row in rows.values())
    FOLDER.mkdir(exist_ok=True)
    # A row on each line keeps the diffs readable.
    (FOLDER / f"{part}.json").write_text(f'{json.dumps(about)[:-1]}, "rows": [\n{lines}\n]}}\n')


def data_of(row):
    return row["case"].split("/")[1]


def target_of(row, kind):
    return row["target"].get(kind) if isinstance(row["target"], dict) else None


def is_short(row):
    return row["met"] is False or (row["ratio"] is not None and row["ratio"] < 1)


def number(value, unit):
    """Three significant digits. Only rates are abbreviated."""
    scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")] if "/" in unit else []
    scale, suffix = next((pair for pair in scales if value >= pair[0]), (1, ""))
    value /= scale
    return f"{value:,.{(value < 100) + (value < 10)}f}{suffix}"


def markdown_table(header, rows, labels):
    rule = ["---"] * labels + ["---:"] * (len(header) - labels)
    escaped = [[re.sub(r"([|<_*])", r"\\\1", cell) for cell in row[:labels]] + row[labels:] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *escaped])


def results_table(rows):
    names = list(dict.fromkeys(figure["contender"] for row in rows for figure in row["figures"]))

    def cells(row):
        shown = {figure["contender"]: number(figure["median"], row["unit"]) for figure in row["figures"]}
        if row["best_rival"]:
            shown[row["best_rival"]] = f"*{shown[row['best_rival']]}*"
        least, most = target_of(row, "ratio"), target_of(row, "at_most")
        target = f"{least:g}x" if least else f"at most {most:g}" if most else ""
        if row["met"] is False:
            target += ", **short**"
        ratio = times(row["ratio"]) if row["ratio"] else ""
        return [row["title"], DATA[data_of(row)], row["unit"], *(shown.get(name, "") for name in names), ratio, target]

    return markdown_table(["Case", "Data", "Unit", *names, "Ratio", "Target"], [cells(row) for row in rows], labels=3)


def bars(rows, with_targets):
    rows = [row for row in rows if row["ratio"] and target_of(row, "ratio")]
    several = len({data_of(row) for row in rows}) > 1

    def label(row):
        side = {"calls/s": ": writes", "members/s": ": scans"}[row["unit"]] if "write-scan" in row["case"] else ""
        return row["title"] + side + (f" ({DATA[data_of(row)]})" if several else "")

    if with_targets:
        return [Bar(label(row), row["ratio"], target_of(row, "ratio"), is_short(row)) for row in rows]
    return [Bar(label(row), row["ratio"], None, row["ratio"] < 1) for row in rows]


def chart(name, title, subtitle, chart_bars):
    """Writes the chart, and returns the Markdown that shows it."""
    if not chart_bars:
        return ""
    (FOLDER / f"{name}.svg").write_text(ratio_chart(title, subtitle, chart_bars))
    return f"![{title}](performance/{name}.svg)\n\n"


def generate():
    parts = {part: load(part) for part in PARTS}
    sections = {}
    for name, (part, data, title) in SECTIONS.items():
        rows = [row for wanted in data for row in parts[part]["rows"] if data_of(row) == wanted]
        subtitle = "Times the best rival's speed, on a log scale. A tick marks a target above 1x; orange falls short."
        picture = chart(name, title, subtitle, bars(rows, with_targets=True)) if title else ""
        sections[name] = picture + results_table(rows) if rows else ""

    headline = [row for case in HEADLINE for row in parts["library"]["rows"] if row["case"] == f"{case}/1m"]
    sections["headline"] = chart(
        "headline",
        "zstore against the best of three in-process peers",
        "One set of 1M members, log scale. Writing beside scanning is against the lock-free peer.",
        bars(headline, with_targets=False),
    ).rstrip()

    measured = {name: part for name, part in parts.items() if part["rows"]}
    about = [[name, part["machine"], part["software"], part["date"]] for name, part in measured.items()]
    sections["hardware"] = markdown_table(["Part", "Hardware", "Software", "Date"], about, labels=4) if about else ""

    summary = []
    for name, part in measured.items():
        judged = [row["met"] for row in part["rows"] if row["met"] is not None]
        summary.append(f"**{name.capitalize()}:** {sum(judged)} of {len(judged)} targets are met.")
        if short := [row for row in part["rows"] if is_short(row)]:
            summary.append(results_table(short))
    sections["short"] = "\n\n".join(summary)
    return sections


def render():
    page = PAGE.read_text()
    for name, body in generate().items():
        opening, closing = f"<!-- generated: {name} -->\n", "<!-- end -->"
        before, found, rest = page.partition(opening)
        if not found or closing not in rest:
            sys.exit(f"{PAGE} lacks the markers of the section {name!r}")
        body = body or "Not measured yet: run `scripts/compare`."
        page = f"{before}{opening}{body}\n\n{rest[rest.index(closing):]}"
    PAGE.write_text(page)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["merge", part, file, *software] if part in PARTS:
            merge(part, file, *software)
        case ["render"]:
            render()
        case _:
            sys.exit(__doc__)
