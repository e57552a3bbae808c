"""FastStream's RabbitBroker, with neither access logs nor FastDepends, which both cost it time."""

from contextlib import asynccontextmanager

from faststream.rabbit import Channel, QueueType, RabbitBroker, RabbitQueue

from ..shop import order
from .aiopika_amqp import PREFETCH


def _parts(trial):
    queue = RabbitQueue(trial.name, queue_type=QueueType.QUORUM, durable=True)
    return RabbitBroker(trial.broker_url, logger=None, apply_types=False), queue


@asynccontextmanager
async def publisher(trial):
    broker, queue = _parts(trial)
    async with broker:
        await broker.declare_queue(queue)
        yield lambda order_id: broker.publish(order(order_id), queue, persist=True)


@asynccontextmanager
async def consumer(trial, seen):
    async def handle(body):
        seen(body["id"])

    broker, queue = _parts(trial)
    broker.subscriber(queue, channel=Channel(prefetch_count=PREFETCH))(handle)
    async with broker:
        await broker.start()
        yield
