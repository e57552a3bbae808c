"""Turns outcomes into medians, ratios and a table."""

import os
import platform
from importlib import metadata
from statistics import median

from .workload import RATE


def setting(quick, uvloop):
    return {
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "loop": "uvloop" if uvloop else "asyncio",
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "quick": quick,
        "packages": dict(sorted((each.name, each.version) for each in metadata.distributions())),
    }


def heading(setting):
    line = f"{setting['python']}, {setting['loop']}, {setting['machine']}"
    return line + ("\nQuick sizes: these figures show only that it runs." * setting["quick"])


def summarize(workload, size, entries):
    rows = [_row(contender, outcomes) for contender, outcomes in entries]
    measured = [row for row in rows if row["status"] == "ok"]
    peers = [row["median"] for row in measured if row["peer"]]
    for row in measured:
        figure = row["median"]
        if peers:
            row["ratio"] = figure / max(peers) if workload.unit == RATE else min(peers) / figure
            if row["target"] is not None:
                row["met"] = row["ratio"] >= row["target"]
        if row["limit"] is not None:
            row["met"] = figure <= row["limit"]
    return {
        "name": workload.name,
        "description": workload.description,
        "unit": workload.unit,
        "size": size,
        "rows": rows,
    }


def _row(contender, outcomes):
    row = {key: getattr(contender, key) for key in ("name", "peer", "target", "limit")}
    for status in "absent", "failed":
        if status in outcomes[-1]:
            return row | {"status": status, "reason": outcomes[-1][status]}
    figures = [outcome["figure"] for outcome in outcomes]
    notes = {key: median(each["notes"][key] for each in outcomes) for key in outcomes[0]["notes"]}
    return row | {"status": "ok", "median": median(figures), "figures": figures, "notes": notes}


def table(summary):
    lines = [["", "median", "range", "to best peer", "target", ""]]
    lines += [_cells(row, summary["unit"]) for row in summary["rows"]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = [f"\n{summary['name']}: {summary['description']} (n = {summary['size']:,})"]
    for name, *cells, remark in lines:
        padded = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False))
        text.append("  ".join(["", name.ljust(widths[0]), *padded, remark]).rstrip())
    return "\n".join(text)


def _cells(row, unit):
    target = ""
    if row["target"] is not None:
        target = f"{row['target']:g}x"
    elif row["limit"] is not None:
        target = f"<= {row['limit']:g} {unit}"
    if row["status"] != "ok":
        return [row["name"], row["status"], "", "", target, row["reason"]]
    remarks = [f"{_number(value)} {key}" for key, value in row["notes"].items()]
    if "met" in row:
        remarks.insert(0, "met" if row["met"] else "MISSED")
    elif row["peer"]:
        remarks.insert(0, "peer")
    return [
        row["name"],
        f"{_number(row['median'])} {unit}",
        f"{_number(min(row['figures']))} - {_number(max(row['figures']))}",
        f"{row['ratio']:.2f}x" if "ratio" in row else "",
        target,
        ", ".join(remarks),
    ]


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
