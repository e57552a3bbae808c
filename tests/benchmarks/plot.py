"""Draw each ratio to the fastest peer beside its target: `plot RESULTS.json PICTURE.png`."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

PEERS = ("invoke", "pipeline", "cascade", "drain", "orders", "relay", "latency", "workflow")


def main(results, picture):
    record = json.loads(Path(results).read_text())
    rows = [
        (workload["name"] + row["name"].removeprefix("ferrite"), row)
        for name in PEERS
        for workload in record["workloads"]
        if workload["name"].partition("-")[0] == name
        for row in workload["rows"]
        if row["target"] and "ratio" in row
    ][::-1]
    names = [name for name, _ in rows]
    figure = Figure(figsize=(8, 0.32 * len(rows) + 1.2), layout="constrained")
    axes = figure.subplots()
    colors = ["#2a7f62" if row["met"] else "#c98a2b" for _, row in rows]
    bars = axes.barh(names, [row["ratio"] for _, row in rows], color=colors, height=0.62)
    axes.bar_label(bars, fmt="%.2f", label_type="center", color="white")
    axes.scatter([row["target"] for _, row in rows], names, marker="|", s=260, color="black")
    axes.axvline(1, color="gray", linewidth=0.8, linestyle=":", zorder=0)
    axes.set_xlabel("Times as fast as the fastest peer. The black mark is the target.")
    axes.set_title(f"{record['python']}, {record['loop']}, {record['machine']}", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
