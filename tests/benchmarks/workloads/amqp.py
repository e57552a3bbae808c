"""No store. Every contender publishes persistent, confirmed messages to a quorum queue, and
acknowledges each after its handler, with the same prefetch.
"""

import asyncio
from time import perf_counter

from .. import rigs
from ..measuring import Tally, check, rate
from ..workload import RATE, Workload


async def published_per_second(trial, library):
    tally = Tally()
    async with rigs.load(f"{library}_amqp").publisher(trial) as publish:

        async def produce(order_id):
            await publish(order_id)
            tally(order_id)

        figure = await rate(produce, tally, trial.size)
    await rigs.load("aiopika_amqp").check_count(trial, trial.size)
    return figure


async def consumed_per_second(trial, library):
    """Timed from the first handler call to the last."""
    tally, ids = Tally(trial.size), iter(range(trial.size))
    rig = rigs.load(f"{library}_amqp")

    async def fill(publish):
        for order_id in ids:
            await publish(order_id)

    async with rig.publisher(trial) as publish:
        await asyncio.gather(*(fill(publish) for _ in range(100)))
    async with rig.consumer(trial, tally):
        await tally.wait()
        elapsed = perf_counter() - tally.first
        await asyncio.sleep(0.2)  # For the last acknowledgements.
    check("the ids handled are those sent", tally.ids == set(range(trial.size)), True)
    await rigs.load("aiopika_amqp").check_count(trial, 0)
    return trial.size / elapsed


def workload(name, description, measure):
    made = Workload(name, description, RATE, size=10_000, quick_size=500, rabbitmq=True)
    made.row("ferrite", measure, library="ferrite", target=1)
    made.peer("FastStream", measure, library="faststream")
    made.row("aio-pika, no framework", measure, library="aiopika")
    return made


publish = workload("amqp-publish", "no store; 16 producers await confirms", published_per_second)
consume = workload("amqp-consume", "no store; a full queue, empty handler", consumed_per_second)
