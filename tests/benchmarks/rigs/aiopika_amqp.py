"""Plain aio-pika, with no framework over it."""

import json
from contextlib import asynccontextmanager

import aio_pika

from ..measuring import eventually
from ..shop import order

PREFETCH = 256


@asynccontextmanager
async def _queue(trial):
    async with await aio_pika.connect(trial.broker_url) as connection:
        channel = await connection.channel(on_return_raises=True)
        await channel.set_qos(PREFETCH)
        arguments = {"x-queue-type": "quorum"}
        yield channel, await channel.declare_queue(trial.name, durable=True, arguments=arguments)


@asynccontextmanager
async def publisher(trial):
    async def publish(order_id):
        message = aio_pika.Message(json.dumps(order(order_id)).encode(), delivery_mode=2)
        await channel.default_exchange.publish(message, trial.name)

    async with _queue(trial) as (channel, _):
        yield publish


@asynccontextmanager
async def consumer(trial, seen):
    async def handle(message):
        seen(json.loads(message.body)["id"])
        await message.ack()

    async with _queue(trial) as (_, queue):
        await queue.consume(handle)
        yield


async def check_count(trial, expected):
    """Raise unless the queue holds this many messages, and then delete it."""

    async def count():
        found = await channel.declare_queue(trial.name, passive=True)
        return found.declaration_result.message_count

    async with await aio_pika.connect(trial.broker_url) as connection:
        channel = await connection.channel()
        await eventually("messages in the queue", count, expected)
        await channel.queue_delete(trial.name)
