"""Ferrite with its defaults, and no store."""

from contextlib import asynccontextmanager

from ferrite import Ferrite
from ferrite_amqp import AmqpTransport

from ..shop import order
from .ferrite_queue import OrderPlaced


def _builder(trial):
    return Ferrite.builder().transport(AmqpTransport(trial.broker_url))


@asynccontextmanager
async def publisher(trial):
    async with (
        _builder(trial).publish(OrderPlaced).to(f"amqp://queue/{trial.name}").build() as host
    ):
        yield lambda order_id: host.bus.publish(OrderPlaced(**order(order_id)))


@asynccontextmanager
async def consumer(trial, seen):
    async def handle(event: OrderPlaced) -> None:
        seen(event.id)

    async with _builder(trial).handler(handle).listen(f"amqp://queue/{trial.name}").build():
        yield
