"""A steady load with short retentions, under which whatever is measured must level off."""

import asyncio
import os
import time
from collections import defaultdict
from pathlib import Path

from tests.durability.conftest import Postgres as Database
from tests.servers import Postgres
from tests.servers.workers import Workers

from . import app, history
from .load import Load

RETENTION = 30
INTERVAL = 10
#: How far the last third's peak may pass the middle third's: a share, plus an amount. What grows
#: steadily from nothing passes it by half.
SLACK = {"MB": (0, 2), "files": (0.25, 4), "connections": (0.25, 4), "kB": (0.2, 128)}
TABLES = """
SELECT relname, pg_total_relation_size(relid) / 1024 FROM pg_stat_user_tables
WHERE schemaname = 'near' ORDER BY relname
"""
CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"


async def soak(minutes, rate, seed):
    """Print the peaks of each third of the run, and give the failures."""
    with Postgres() as server, Workers(echo=False) as workers:
        database, series = Database(server.url), defaultdict(list)
        await database.query(app.TABLE)
        settings = {"database": server.url, "retention": RETENTION}
        await asyncio.gather(*(workers.start(app.near, **settings) for _ in range(2)))
        api = app.near(**settings)
        await api.start(consume=False)
        try:
            load, end = Load(api.bus, seed), time.monotonic() + minutes * 60
            while time.monotonic() < end:
                await load.send(rate * INTERVAL, over=INTERVAL)
                # A refused workflow is a dead letter, and those stay until an operator acts.
                await api.dead_letters.discard_all(error_type="PermissionError")
                async for gauge, value in sample(database, workers.all):
                    series[gauge].append(value)
            await asyncio.sleep(3)  # Delayed work does not count as unsettled.
            await api.bus.wait_until_settled(60)
        finally:
            await api.stop()
        failures = history.check_effects(load, await database.query(history.EFFECTS))
        failures |= history.check_leaders(history.terms(each.output for each in workers.all))
    print(f"{load.accepted.total():,} messages and {len(load.effects):,} effects")
    print(f"{'Peak in each third':32}{'first':>10}{'middle':>10}{'last':>10}")
    for (name, unit), values in series.items():
        print(f"{f'{name}, {unit}':32}", *(f"{peak:9,.1f}" for peak in peaks(values)))
        if not levels_off(values, unit):
            failures.setdefault("still growing", []).append(f"{name}, {unit}")
    return failures


async def sample(database, workers):
    for number, worker in enumerate(workers, 1):
        process = Path("/proc", str(worker.pid))
        pages = int((process / "statm").read_text().split()[1])
        yield (f"worker {number}", "MB"), pages * os.sysconf("SC_PAGESIZE") / 1e6
        yield (f"worker {number}", "files"), len(os.listdir(process / "fd"))
    yield ("server", "connections"), (await database.query(CONNECTIONS))[0][0]
    for table, size in await database.query(TABLES):
        yield (table, "kB"), size


def peaks(values):
    count = len(values)
    return [max(values[count * third // 3 : count * (third + 1) // 3]) for third in range(3)]


def levels_off(values, unit):
    (_, middle, last), (share, amount) = peaks(values), SLACK[unit]
    return last <= middle * (1 + share) + amount
