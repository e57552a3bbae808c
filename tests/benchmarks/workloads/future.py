"""Ferrite against itself: messages that are due later should not slow those that are due now.

Half of the timed messages have a short delay, so that they pass through the same timers.
"""

from time import perf_counter

from .. import rigs
from ..measuring import Tally, check
from ..shop import open_shop
from ..workload import RATE, Workload


async def per_second(trial, times, sqlite):
    rig, tally = rigs.load("ferrite_future"), Tally(trial.size)
    async with open_shop(trial, sqlite) as shop, rig.Timers(trial, shop) as timers:
        await timers.fill_later(range(trial.size, trial.size * (times + 1)), delay=86_400)
        await timers.fill(trial.size // 2)
        await timers.fill_later(range(trial.size // 2, trial.size), delay=0.001)
        await timers.start(tally)
        await tally.wait()
        await timers.check_empty()
        elapsed = perf_counter() - tally.first
    check("the ids handled are those that were due", tally.ids == set(range(trial.size)), True)
    return trial.size / elapsed


def on(store, sqlite):
    description = f"n due messages among those of tomorrow, on {store}"
    name = f"future-{store.lower()}"
    workload = Workload(name, description, RATE, 10_000, 200, rounds=3, postgres=not sqlite)
    workload.row("ferrite, 100 n later", per_second, times=100, sqlite=sqlite, target=0.8)
    workload.peer("ferrite, none later", per_second, times=0, sqlite=sqlite)
    return workload


postgres = on("PostgreSQL", sqlite=False)
sqlite = on("SQLite", sqlite=True)
