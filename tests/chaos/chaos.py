"""One run: rounds of messages and faults, a wait for the work to end, and the checks."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.durability.conftest import Postgres as Database

from . import app, history, sabotage
from .cluster import FAULTS, Cluster
from .load import Load

ROUND = 5000
#: Seconds that a round's messages are spread over, at the least.
SPREAD = 2
DELIVERIES = "(TABLE near.deliveries UNION ALL TABLE far.deliveries) AS deliveries"
#: A refused workflow is meant to end as a dead letter.
UNDONE = f"{DELIVERIES} WHERE NOT (state = 'dead' AND error_type = 'PermissionError')"
PROGRESS = f"SELECT (SELECT count(*) FROM effects), (SELECT count(*) FROM {UNDONE})"


@dataclass
class Report:
    figures: Counter = field(default_factory=Counter)
    failures: dict = field(default_factory=dict)


def plan(seed, messages, faults):
    """Each round's faults. Every fault comes up once before any of its target's comes again."""
    chance = random.Random(f"faults {seed}")
    rounds = [{} for _ in range(max(messages // ROUND, *map(len, faults.values()), 1))]
    for target, names in faults.items():
        deck = []
        for each in rounds:
            deck = deck or chance.sample(names, len(names))
            each[target] = deck.pop(), random.Random(chance.random())
    return rounds


async def chaos(
    postgres, url, rabbitmq, *, seed, messages, faults=FAULTS, broken=None, patience=60, logs=None
):
    """`broken` names a sabotage. Work that stands still for `patience` seconds counts as lost."""
    database, report, began = Database(url), Report(), time.monotonic()

    async def catch_up(effects, idle=False):
        """Wait for so many effects and, if `idle`, for every delivery to end."""
        seen, deadline = None, 0.0
        while time.monotonic() < deadline or seen is None:
            [(done, left)] = await database.query(PROGRESS)
            if done >= effects and not (idle and left):
                return
            if (done, left) != seen:
                seen, deadline = (done, left), time.monotonic() + patience
            await asyncio.sleep(0.5)

    await database.query(app.TABLE)
    with Cluster(postgres, url, rabbitmq, broken) as cluster:
        api = cluster.producer()
        try:
            await cluster.start()
            for schema in ("near", "far") if broken in sabotage.SQL else ():
                postgres.sql(sabotage.SQL[broken].format(schema=schema), url)
            await api.start(consume=False)
            load, rounds = Load(api.bus, seed), plan(seed, messages, faults)
            for number, each in enumerate(rounds):
                names = [f"{target} {fault}" for target, (fault, _) in each.items()]
                print(
                    f"{time.monotonic() - began:5.0f} s, {load.accepted.total():7,} sent:",
                    ", ".join(names),
                )
                report.figures.update(names)
                count = len(range(number, messages, len(rounds)))
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(load.send(count, over=SPREAD))
                    for target, (fault, chance) in each.items():
                        tasks.create_task(cluster.suffer(target, fault, chance, load))
                # Some work is left over, for the next faults to meet.
                await catch_up(len(load.effects) - ROUND // 2)
            await catch_up(len(load.effects), idle=True)
        finally:
            await api.stop()
            outputs = [worker.output for worker in cluster.workers.all]
            for number, output in enumerate(outputs if logs else ()):
                Path(logs, f"worker-{number}.log").write_text(output)
        terms = history.terms(outputs)
        report.failures |= history.check_effects(load, await database.query(history.EFFECTS))
        report.failures |= history.check_leaders(terms)
        if left := await database.query(f"SELECT state, type, error FROM {UNDONE}"):
            report.failures["left over"] = left
        if ended := [each.output[-500:] for each in cluster.running.values() if not each.running]:
            report.failures["worker ended"] = ended
    report.figures.update(
        {
            "messages": load.accepted.total(),
            "repeated sends": load.repeats,
            "effects": len(load.effects),
            "leaders": len(terms),
            "seconds": round(time.monotonic() - began),
        }
    )
    return report
