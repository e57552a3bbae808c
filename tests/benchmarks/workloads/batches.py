"""Ferrite against itself, timed from the first handler call until every delivery is completed."""

from time import perf_counter

from .. import rigs
from ..measuring import Tally, check
from ..shop import open_shop
from ..workload import RATE, Workload


async def per_second(trial, batched, sqlite):
    rig, tally = rigs.load("ferrite_batches"), Tally(trial.size)
    async with open_shop(trial, sqlite) as shop, rig.Queue(trial, shop, batched) as queue:
        await queue.fill(trial.size)
        await queue.start(tally)
        await tally.wait()
        await queue.check_empty()
        elapsed = perf_counter() - tally.first
        check("shipments", await shop.value("SELECT count(*) FROM shipments"), trial.size)
    return trial.size / elapsed


def on(store, sqlite):
    description = f"stored events, each written as a row exactly once, on {store}"
    name = f"batches-{store.lower()}"
    workload = Workload(name, description, RATE, 10_000, 500, postgres=not sqlite)
    workload.row("ferrite, in batches", per_second, batched=True, sqlite=sqlite, target=5)
    workload.peer("ferrite, one at a time", per_second, batched=False, sqlite=sqlite)
    return workload


postgres = on("PostgreSQL", sqlite=False)
sqlite = on("SQLite", sqlite=True)
