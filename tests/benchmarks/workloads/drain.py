"""Timed from the first handler call until the store has recorded every message as done.

So no one is charged for opening connections, and no one gains by putting completions off.
"""

from time import perf_counter

from .. import rigs
from ..measuring import Tally, check
from ..shop import open_shop
from ..workload import RATE, Workload


async def per_second(trial, library, sqlite=False, **options):
    rig, tally = rigs.load(f"{library}_queue"), Tally(trial.size)
    async with open_shop(trial, sqlite) as shop, rig.Queue(trial, shop, **options) as queue:
        await queue.fill(trial.size)
        await queue.start(tally)
        await tally.wait()
        await queue.check_empty()
        elapsed = perf_counter() - tally.first
    check("the ids handled are those stored", tally.ids == set(range(trial.size)), True)
    return trial.size / elapsed


drain = Workload("drain", "stored messages, empty handler", RATE, 10_000, 500, postgres=True)
drain.row("ferrite", per_second, library="ferrite", target=3)
drain.row("ferrite, SQLite", per_second, library="ferrite", sqlite=True)
drain.peer("pgqueuer", per_second, library="pgqueuer", batch_size=1000)
drain.peer("faststream-outbox", per_second, library="faststream", workers=2)
drain.peer("procrastinate", per_second, library="procrastinate")
