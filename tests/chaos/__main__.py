"""Run applications under faults, or under a steady load, and check what they did."""

import argparse
import asyncio
import logging
import sys

from tests.servers import Postgres, RabbitMQ

from . import sabotage
from .chaos import chaos
from .soak import soak


def run_chaos(given):
    options = {name: getattr(given, name) for name in ("seed", "messages", "broken", "logs")}
    with Postgres() as postgres, RabbitMQ() as rabbitmq:
        report = asyncio.run(chaos(postgres, postgres.url, rabbitmq, **options))
    for name, figure in sorted(report.figures.items()):
        print(f"{name:20}{figure:10,}")
    return report.failures


parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("mode", choices=["faults", "soak"], nargs="?", default="faults")
parser.add_argument("--seed", type=int, default=1, help="chooses the messages and the faults")
group = parser.add_argument_group("faults")
group.add_argument("--messages", type=int, default=10_000)
group.add_argument("--without", dest="broken", choices=sabotage.NAMES, help="so that it must fail")
group.add_argument("--logs", help="an existing folder for the workers' output")
group = parser.add_argument_group("soak")
group.add_argument("--minutes", type=float, default=20)
group.add_argument("--rate", type=int, default=100, help="messages a second")
given = parser.parse_args()
logging.disable()  # The producer would tell of every outage.

if given.mode == "soak":
    failures = asyncio.run(soak(given.minutes, given.rate, given.seed))
else:
    failures = run_chaos(given)
for kind, cases in failures.items():
    print(f"FAILED, {kind}: {len(cases):,}, such as {cases[:8]}")
if failures:
    sys.exit(1)
print("Passed.")
