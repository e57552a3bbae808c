"""Messages and helpers that the routing tests share."""

import asyncio
import inspect
from dataclasses import dataclass
from decimal import Decimal

from ferrite import Command, Envelope, Event, Query


@dataclass(frozen=True)
class Placed(Event, name="order.placed.v2", aliases=["order.placed.v1"]):
    number: int
    note: str = ""


@dataclass(frozen=True)
class Ship(Command, name="order.ship.v1"):
    number: int


@dataclass(frozen=True)
class Quote:
    price: Decimal
    tags: tuple[str, ...]


@dataclass(frozen=True)
class GetQuote(Query[Quote], name="quote.get.v1"):
    sku: str


@dataclass(frozen=True)
class Charge(Command[int], name="charge.v1"):
    cents: int


class Heard(list):
    """The envelopes that its handlers have had."""

    async def placed(self, event: Placed, envelope: Envelope) -> None:
        self.append(envelope)

    async def ship(self, command: Ship, envelope: Envelope) -> None:
        self.append(envelope)

    @property
    def numbers(self):
        return [envelope.message.number for envelope in self]

    async def reaches(self, count):
        await until(lambda: len(self) >= count)
        return self.numbers


async def until(condition, timeout=30):
    """Wait for `condition()`, which may be async, to give something true, and return that."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


async def until_health(host, ok):
    async def reached():
        health = await host.health()
        return [health] if health.ok == ok else None

    return (await until(reached))[0]


async def crash(broker):
    # RabbitMQ 3.10 never elects a leader for a quorum queue made just before a kill -9.
    await asyncio.sleep(1)
    broker.kill()
