"""Measure ferrite beside its peers."""

import argparse
import json
import sys
from pathlib import Path

from . import report
from .runner import Runner
from .workload import discover


def main():
    workloads = discover()
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="workload", help=", ".join(workloads))
    parser.add_argument("--quick", action="store_true", help="one small round: a smoke test")
    parser.add_argument("--uvloop", action="store_true", help="run every contender on uvloop")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--rounds", type=int, help="how many rounds to take the median of")
    parser.add_argument("--only", default="", metavar="REGEX", help="contenders to run, by name")
    options = parser.parse_args()
    if unknown := set(options.names) - workloads.keys():
        parser.error(f"no workload {', '.join(unknown)}; choose from {', '.join(workloads)}")

    record = report.setting(options.quick, options.uvloop) | {"workloads": []}
    print(report.heading(record))
    with Runner(options.quick, options.uvloop, options.rounds, options.only) as runner:
        for name in options.names or workloads:
            for workload in workloads[name]:
                summary = report.summarize(workload, runner.size(workload), runner.run(workload))
                print(report.table(summary), flush=True)
                record["workloads"].append(summary)
                if options.json:
                    options.json.write_text(json.dumps(record, indent=2) + "\n")
    return any(row["status"] == "failed" for w in record["workloads"] for row in w["rows"])


if __name__ == "__main__":
    sys.exit(main())
