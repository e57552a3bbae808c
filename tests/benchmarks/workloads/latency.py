import asyncio
import random
from statistics import median, quantiles
from time import perf_counter

from .. import rigs
from ..measuring import Tally, check
from ..shop import open_shop
from ..workload import Workload

WARM_UP = 20


async def milliseconds(trial, library, sqlite=False, **options):
    rig, tally = rigs.load(f"{library}_queue"), Tally()
    pauses, samples = random.Random(0), []
    async with open_shop(trial, sqlite) as shop, rig.Queue(trial, shop, **options) as queue:
        await queue.start(tally)
        for order_id in range(WARM_UP + trial.size):
            # Long enough to fall idle, and uneven, so as not to keep step with anyone's polling.
            await asyncio.sleep(pauses.uniform(0.015, 0.035))
            tally.expect(order_id + 1)
            began = perf_counter()
            await queue.place(order_id)
            await tally.wait()
            samples.append((tally.last - began) * 1e3)
        await queue.check_empty()
        check("orders", await shop.value("SELECT count(*) FROM orders"), len(samples))
    del samples[:WARM_UP]
    trial.notes["ms at p95"] = quantiles(samples, n=20)[-1]
    return median(samples)


latency = Workload(
    "latency", "idle, from an order's BEGIN to its handler", "ms", 150, 20, postgres=True
)
latency.row("ferrite", milliseconds, library="ferrite", target=2)
latency.row("ferrite, transaction=", milliseconds, library="ferrite", own_transaction=True)
latency.row("ferrite, SQLite", milliseconds, library="ferrite", sqlite=True)
latency.peer("procrastinate", milliseconds, library="procrastinate")
latency.peer("pgqueuer", milliseconds, library="pgqueuer")
latency.peer("faststream-outbox", milliseconds, library="faststream")
