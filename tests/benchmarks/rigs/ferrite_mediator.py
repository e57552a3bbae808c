from contextlib import asynccontextmanager
from dataclasses import dataclass

from ferrite import Command, Envelope, Event, Ferrite, Next, Publish

from ..measuring import Counter


@dataclass(frozen=True)
class Add(Command[int]):
    amount: int


@dataclass(frozen=True)
class Added(Event):
    amount: int


@asynccontextmanager
async def commands(counter, layers):
    async def add(command: Add, counter: Counter) -> int:
        counter.commands += command.amount
        return counter.commands

    builder = Ferrite.builder().service(counter).handler(add)
    for _ in range(layers):

        async def layer(envelope: Envelope, call_next: Next):
            counter.layers += 1
            return await call_next(envelope)

        builder = builder.middleware(layer)
    async with builder.build() as host:
        yield host.bus.invoke, Add(1)


def cascading_host(counter):
    async def add(command: Add, counter: Counter) -> tuple[int, Publish[Added]]:
        counter.commands += command.amount
        return counter.commands, Publish(Added(command.amount))

    builder = Ferrite.builder().service(counter).handler(add)
    for number in range(3):

        async def subscriber(event: Added, counter: Counter) -> None:
            counter.events += event.amount

        builder = builder.handler(subscriber, name=f"subscriber{number}")
    return builder.build()


@asynccontextmanager
async def cascade(counter):
    async with cascading_host(counter) as host:
        yield host.bus.invoke, Add(1), host.bus.wait_until_settled
