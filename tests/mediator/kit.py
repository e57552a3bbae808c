"""The messages and tools that the mediator's tests share."""

import asyncio
from dataclasses import dataclass

from ferrite import Command, Event, Ferrite, Query, Retry, StreamQuery

ONCE = Retry(attempts=1, on=BaseException)


@dataclass(frozen=True)
class Ask(Query[int]):
    n: int = 0


@dataclass(frozen=True)
class Do(Command):
    n: int = 0


@dataclass(frozen=True)
class Inner(Command):
    n: int = 0


@dataclass(frozen=True)
class Done(Event):
    n: int = 0


@dataclass(frozen=True)
class Count(StreamQuery[int]):
    n: int = 3


class Session:
    pass


class Boom(Exception):
    pass


def wire(*handlers, **settings):
    """A builder with these handlers, each with the same settings."""
    builder = Ferrite.builder()
    for handler in handlers:
        builder.handler(handler, **settings)
    return builder


def recorder(heard):
    """A subscriber that appends the number of each `Done` to a list."""

    async def record(event: Done) -> None:
        heard.append(event.n)

    return record


async def turns(count=10):
    """Let everything that is ready run."""
    for _ in range(count):
        await asyncio.sleep(0)


async def forever():
    await asyncio.Event().wait()
