"""Another team's program. It knows the JSON and the broker, and nothing of Ferrite."""

import asyncio
import json
import os
import sys

import aio_pika
from aio_pika.abc import AbstractChannel


async def listen(channel: AbstractChannel) -> None:
    exchange = await channel.declare_exchange("allocations", "topic", durable=True)
    queue = await channel.declare_queue("warehouse", durable=True)
    await queue.bind(exchange, "allocation.allocated.v1")
    print("listening", flush=True)
    async for message in queue.iterator():
        async with message.process():
            line = json.loads(message.body)
            print("pick {quantity} {sku} from {batch} for {order_id}".format(**line), flush=True)


async def recount(channel: AbstractChannel, reference: str, quantity: int) -> None:
    body = json.dumps({"reference": reference, "quantity": quantity}).encode()
    message = aio_pika.Message(body, delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
    await channel.default_exchange.publish(message, "batch-changes")


async def main() -> None:
    async with await aio_pika.connect(os.environ["BROKER_URL"]) as connection:
        channel = await connection.channel(on_return_raises=True)
        match sys.argv[1:]:
            case ["listen"]:
                await listen(channel)
            case ["recount", reference, quantity]:
                await recount(channel, reference, int(quantity))
            case _:
                print("Usage: listen | recount REFERENCE QUANTITY")


if __name__ == "__main__":
    asyncio.run(main())
