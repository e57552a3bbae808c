from contextlib import asynccontextmanager
from dataclasses import dataclass

from kerux import Mediator, Notification, Request


@dataclass(frozen=True)
class Add(Request[int]):
    amount: int


@dataclass(frozen=True)
class Added(Notification):
    amount: int


@asynccontextmanager
async def commands(counter, layers):
    async def add(command):
        counter.commands += command.amount
        return counter.commands

    async def layer(request, next):
        counter.layers += 1
        return await next()

    mediator = Mediator()
    mediator.register(Add, add)
    for _ in range(layers):
        mediator.add_behavior(layer)
    yield mediator.send, Add(1)


@asynccontextmanager
async def cascade(counter):
    async def add(command):
        counter.commands += command.amount
        await mediator.publish(Added(command.amount))
        return counter.commands

    async def subscriber(event):
        counter.events += event.amount

    mediator = Mediator()
    mediator.register(Add, add)
    for _ in range(3):
        mediator.register_notification_handler(Added, subscriber)
    yield mediator.send, Add(1), None
