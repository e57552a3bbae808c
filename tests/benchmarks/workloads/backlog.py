"""Ferrite against itself: a long queue should cost a worker neither speed nor memory."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from .. import rigs
from ..measuring import Tally, peak_mebibytes
from ..shop import open_shop
from ..workload import RATE, Workload


def fill(trial, sqlite, count):
    async def store():
        rig = rigs.load("ferrite_queue")
        async with open_shop(trial, sqlite) as shop, rig.Queue(trial, shop) as queue:
            await queue.fill(count)
            if not sqlite:  # Or the server would still be writing out the fill while it is timed.
                await shop.pool.execute("CHECKPOINT")

    asyncio.run(store())


async def per_second(trial, times, sqlite):
    rig, tally = rigs.load("ferrite_queue"), Tally(trial.size)
    # Another process fills the store, so that this one's memory is the worker's alone.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(fill, trial, sqlite, trial.size * times).result()
    async with rig.Queue(trial, open_shop(trial, sqlite)) as queue:
        await queue.start(tally)
        await tally.wait()
        trial.notes["MiB at peak"] = peak_mebibytes()
    return trial.size / (tally.last - tally.first)


def on(store, sqlite):
    description = f"the first n messages of a backlog, on {store}"
    name = f"backlog-{store.lower()}"
    workload = Workload(name, description, RATE, 10_000, 200, rounds=3, postgres=not sqlite)
    workload.row("ferrite, 100 n waiting", per_second, times=100, sqlite=sqlite, target=0.8)
    workload.peer("ferrite, n waiting", per_second, times=1, sqlite=sqlite)
    return workload


postgres = on("PostgreSQL", sqlite=False)
sqlite = on("SQLite", sqlite=True)
