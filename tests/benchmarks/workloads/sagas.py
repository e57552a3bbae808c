"""Ferrite against itself: a saga beside a handler that keeps the same count in its own table."""

from time import perf_counter

from .. import rigs
from ..measuring import Tally, check
from ..shop import open_shop
from ..workload import RATE, Workload


async def per_second(trial, sqlite, saga, hot=False):
    rig, tally = rigs.load("ferrite_saga"), Tally(trial.size)
    # With many ids, each gets two messages: one that starts it, and one that changes it.
    ids = 1 if hot else trial.size // 2
    async with open_shop(trial, sqlite) as shop, rig.Counts(trial, shop, saga, ids) as counts:
        await counts.fill(trial.size)
        await counts.start(tally)
        await tally.wait()
        await counts.check_empty()
        elapsed = perf_counter() - tally.first
        check("the counts", await counts.read(), [trial.size // ids] * ids)
    return trial.size / elapsed


def on(store, sqlite):
    description = f"stored messages that each add to a count, on {store}"
    name = f"sagas-{store.lower()}"
    workload = Workload(name, description, RATE, 4_000, 200, rounds=3, postgres=not sqlite)
    workload.row("saga, many ids", per_second, sqlite=sqlite, saga=True, target=0.6)
    workload.row("saga, one id", per_second, sqlite=sqlite, saga=True, hot=True)
    workload.row("transactional, one id", per_second, sqlite=sqlite, saga=False, hot=True)
    workload.peer("transactional, many ids", per_second, sqlite=sqlite, saga=False)
    return workload


postgres = on("PostgreSQL", sqlite=False)
sqlite = on("SQLite", sqlite=True)
