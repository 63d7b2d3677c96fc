"""Turns the harness's results into the tables and charts of docs/performance.md and README.md.

report.py merge PART FILE SOFTWARE   keeps FILE's rows in docs/performance/PART.json
report.py render                     rewrites the charts and the generated sections
"""

import re
import sys
from pathlib import Path

from charts import Bar, ratio_chart, times
from results import (
    FOLDER,
    PARTS,
    ROOT,
    Row,
    by_case,
    data_of,
    is_flat,
    is_short,
    load,
    medians,
    merge,
    peer_of,
    target_of,
)

NOT_MEASURED = "Not measured yet: run `scripts/compare`."

# The second half of a case's name.
DATA = {
    "1m": "1M members",
    "sides": "1M members",
    "log-cost": "1M members, against the log off",
    "log-peers": "1M members, against one write call each",
    "edges": "",
    "1m-long": "1M long members",
    "1k": "1,000 members",
    "10m": "10M members",
    "words": "348k words",
    "1m-words": "1M words",
    "100k-keys": "100,000 keys",
    "10k-keys": "10,000 keys",
    "lone": "1,000 keys of one 100-byte member",
    "1m-equal": "1M equal scores",
    "100k-equal": "100,000 equal scores",
    "1m-rising": "1M timestamps",
    "100k-rising": "100,000 timestamps",
    "500k-pair": "two sets of 500,000",
    "50k-pair": "two sets of 50,000",
    "board": "500,000 players",
    "per-member": "per member, at 1M",
    "per-key": "per key of ten members",
    "pipelined": "pipeline 64",
    "1-client": "1 client, unpipelined",
    "32-clients": "32 clients, unpipelined",
    "other": "pipeline 64",
    "stall": "longest ZSCORE beside it",
    "everysec": "pipeline 64, appendfsync everysec",
    "always": "50 clients, appendfsync always",
    "1m-log": "1M members and 1M logged writes",
    "5m-keys": "5M keys, with the log on",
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
        [
            "100k-keys",
            "10k-keys",
            "lone",
            "1m-equal",
            "100k-equal",
            "1m-rising",
            "100k-rising",
            "500k-pair",
            "50k-pair",
            "board",
        ],
        "Library, small keys, ties, queues, set algebra and leaderboards",
    ),
    "log": ("library", ["log-cost", "log-peers"], None),
    "sides": ("library", ["sides"], None),
    "edges": ("library", ["edges"], None),
    "memory": ("library", ["per-member", "per-key"], None),
    "server": ("server", ["pipelined", "1-client", "32-clients"], "Server, 1M members, one core"),
    "server-log": ("server", ["everysec", "always"], None),
    "stalls": ("server", ["stall"], None),
    "commands": ("server", ["other"], "Server, the other commands"),
    "persistence": ("persistence", ["5m", "500k-keys", "500k", "50k-keys", "1m-log", "5m-keys"], None),
    "replication": ("replication", ["5m", "500k", "1m"], None),
}

HEADLINE = ["scan", "write-scan-1", "zadd-1", "zadd-16", "zscore-2", "zrank-2", "top10-2", "mixed-2", "mixed-16"]

# Each line of the README's table: its label, and the cases whose rows with a target it shows.
README_LINES = {
    "Scan alone": ["scan/1m"],
    "One writer beside one scanner, against the lock-free peer: writes and scanned members": ["write-scan-1/1m"],
    "ZADD of existing members, 1 and 2 threads": ["zadd-1/1m", "zadd-2/1m"],
    "Leaderboard mix, 2 and 16 threads": ["mixed-2/1m", "mixed-16/1m"],
    "ZRANK": ["zrank-2/1m"],
    "ZSCORE": ["zscore-2/1m"],
    "Memory for each member": ["memory/per-member"],
    "The server, pipelined on one core, against the faster of Redis and Valkey: ZADD, and ZSCAN by CPU time": [
        "zadd/pipelined",
        "zscan/pipelined",
    ],
}


def number(value: float, unit: str) -> str:
    """Three significant digits, down to thousandths. Only rates are abbreviated."""
    scales = [(1e9, "G"), (1e6, "M"), (1e3, "k")] if "/" in unit else []
    scale, suffix = next((pair for pair in scales if value >= pair[0]), (1, ""))
    value /= scale
    return f"{value:,.{(value < 100) + (value < 10) + (value < 1)}f}{suffix}"


def markdown_table(header: list[str], rows: list[list[str]], labels: int) -> str:
    rule = ["---"] * labels + ["---:"] * (len(header) - labels)
    escaped = [[re.sub(r"([|<_*])", r"\\\1", cell) for cell in row[:labels]] + row[labels:] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *escaped])


def target_cell(row: Row) -> str:
    wordings = {"ratio": "{:g}x", "at_most": "at most {:g}", "at_least": "at least {:g}"}
    words = [wording.format(target) for kind, wording in wordings.items() if (target := target_of(row, kind))]
    if not is_flat(row):
        words.append(f"**memory not flat**: +{row['memory_rise'] / 1e6:,.0f} MB in a turn")
    elif row["met"] is False:
        words.append("**short**")
    return ", ".join(words)


def results_table(rows: list[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in medians(row)))

    def cells(row: Row) -> list[str]:
        shown = {name: number(median, row["unit"]) for name, median in medians(row).items()}
        if row["best_rival"]:
            best = peer_of(row["best_rival"])
            shown[best] = f"*{shown[best]}*"
        labels = [row["title"], DATA[data_of(row)], row["unit"]]
        ratio = times(row["ratio"]) if row["ratio"] else ""
        return [*labels, *(shown.get(name, "") for name in names), ratio, target_cell(row)]

    return markdown_table(["Case", "Data", "Unit", *names, "Ratio", "Target"], [cells(row) for row in rows], labels=3)


def bars(rows: list[Row], with_targets: bool) -> list[Bar]:
    ratios = [(row, row["ratio"]) for row in rows if row["ratio"] and target_of(row, "ratio")]
    several = len({data_of(row) for row, _ in ratios}) > 1

    def label(row: Row) -> str:
        side = {"calls/s": ": writes", "members/s": ": scans"}[row["unit"]] if "write-scan" in row["case"] else ""
        data = f" ({DATA[data_of(row)]})" if several else ""
        return row["title"] + side + data + ("" if is_flat(row) else ", memory not flat")

    if with_targets:
        return [Bar(label(row), ratio, target_of(row, "ratio"), is_short(row)) for row, ratio in ratios]
    return [Bar(label(row), ratio, None, ratio < 1 or not is_flat(row)) for row, ratio in ratios]


def chart(name: str, title: str, subtitle: str, chart_bars: list[Bar]) -> str:
    """Writes the chart, and returns the Markdown that shows it."""
    path = FOLDER / f"{name}.svg"
    if not chart_bars:
        path.unlink(missing_ok=True)
        return ""
    path.write_text(ratio_chart(title, subtitle, chart_bars))
    return f"![{title}](performance/{name}.svg)\n\n"


def performance_sections() -> dict[str, str]:
    parts = {part: load(part) for part in PARTS}
    sections = {}
    for name, (source, data, title) in SECTIONS.items():
        rows = [row for wanted in data for row in parts[source]["rows"] if data_of(row) == wanted]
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


def readme_figure(row: Row) -> str:
    if not row["ratio"] or not row["best_rival"]:
        return "no rival measured"
    if row["unit"] == "bytes":
        figures = medians(row)
        return f"{figures['zstore']:.0f} bytes, against {figures[peer_of(row['best_rival'])]:.0f}"
    return times(row["ratio"]) + ("" if is_flat(row) else " (memory not flat)")


def readme_table() -> str:
    cases = by_case([row for part in PARTS for row in load(part)["rows"] if isinstance(row["target"], dict)])

    def figures(case: str) -> list[str]:
        return [readme_figure(row) for row in cases[case]] if case in cases else ["not measured"]

    lines = [
        [label, " and ".join(figure for case in shown for figure in figures(case))]
        for label, shown in README_LINES.items()
    ]
    return markdown_table(["Case", "Ratio"], lines, labels=2)


def rewrite(path: Path, sections: dict[str, str]) -> None:
    page = path.read_text()
    for name, body in sections.items():
        opening, closing = f"<!-- generated: {name} -->\n", "<!-- end -->"
        before, found, rest = page.partition(opening)
        if not found or closing not in rest:
            sys.exit(f"{path} lacks the markers of the section {name!r}")
        page = f"{before}{opening}{body or NOT_MEASURED}\n\n{rest[rest.index(closing) :]}"
    path.write_text(page)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["merge", part, file, software] if part in PARTS:
            merge(part, Path(file), software)
        case ["render"]:
            rewrite(ROOT / "docs/performance.md", performance_sections())
            rewrite(ROOT / "README.md", {"figures": readme_table()})
        case _:
            sys.exit(__doc__)
