"""The harness's results, as they are kept in docs/performance/PART.json."""

import datetime
import json
import os
import platform
import re
from pathlib import Path
from typing import NotRequired, TypedDict

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "docs/performance"
PARTS = ["library", "server", "persistence", "replication"]


class Figure(TypedDict):
    contender: str
    median: float
    samples: list[float]
    rival: bool


class Row(TypedDict):
    case: str
    title: str
    unit: str
    figures: list[Figure]
    target: dict[str, float] | str
    best_rival: str | None
    ratio: float | None
    met: bool | None
    memory_rise: NotRequired[float]


class Part(TypedDict):
    machine: str
    software: str
    date: str
    rows: list[Row]


def machine() -> str:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    cores = len(os.sched_getaffinity(0))
    return f"{cpu[1] if cpu else platform.machine()}, {cores} cores, {gibibytes:.0f} GiB, {platform.system()}"


def load(part: str) -> Part:
    path = FOLDER / f"{part}.json"
    return json.loads(path.read_text()) if path.exists() else Part(machine="", software="", date="", rows=[])


def by_case(rows: list[Row]) -> dict[str, list[Row]]:
    cases: dict[str, list[Row]] = {}
    for row in rows:
        cases.setdefault(row["case"], []).append(row)
    return cases


def merge(part: str, file: Path, software: str) -> None:
    """A case's new rows replace all its old ones. Rows from other hardware are not kept beside them."""
    kept = load(part)
    cases = by_case(kept["rows"] if kept["machine"] == machine() else []) | by_case(json.loads(file.read_text()))
    rows = [row for rows in cases.values() for row in rows]
    for row in rows:
        for figure in row["figures"]:
            figure["samples"] = [float(f"{sample:.4g}") for sample in figure["samples"]]
    about = {"machine": machine(), "software": software, "date": str(datetime.datetime.now(datetime.UTC).date())}
    lines = ",\n".join(map(json.dumps, rows))
    FOLDER.mkdir(exist_ok=True)
    # A row on each line keeps the diffs readable.
    (FOLDER / f"{part}.json").write_text(f'{json.dumps(about)[:-1]}, "rows": [\n{lines}\n]}}\n')


def data_of(row: Row) -> str:
    return row["case"].split("/")[1]


def target_of(row: Row, kind: str) -> float | None:
    return row["target"].get(kind) if isinstance(row["target"], dict) else None


def is_flat(row: Row) -> bool:
    return "memory_rise" not in row


def is_short(row: Row) -> bool:
    return row["met"] is False or (row["ratio"] is not None and row["ratio"] < 1)


def peer_of(contender: str) -> str:
    """A peer's two forms share a name."""
    return contender.removesuffix("-arc")


def medians(row: Row) -> dict[str, float]:
    """Each contender's figure, which for a peer is that of its better form."""
    forms: dict[str, list[float]] = {}
    for figure in row["figures"]:
        forms.setdefault(peer_of(figure["contender"]), []).append(figure["median"])
    return {name: max(figures) if "/" in row["unit"] else min(figures) for name, figures in forms.items()}
