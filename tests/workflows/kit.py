"""What the workflow tests share."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from ferrite import Command, Event, Retry
from ferrite.testing import ManualClock

SECRET = "a secret that is only for tests, 1"


@dataclass(frozen=True)
class Go(Command[Any], name="workflows.go"):
    n: int = 0


@dataclass(frozen=True)
class Part(Command[int], name="workflows.part"):
    n: int


@dataclass(frozen=True)
class Packed(Event, name="workflows.packed"):
    tracking: str
    order: int = 0


class Effects:
    """Steps that note each of their calls."""

    def __init__(self):
        self.calls = []
        #: How many more times each fails.
        self.failing = Counter()

    async def do(self, what: str) -> str:
        self.calls.append(what)
        if self.failing[what]:
            self.failing[what] -= 1
            raise ValueError(what)
        return what

    async def undo(self, what: str) -> None:
        await self.do(f"undo {what}")


@asynccontextmanager
async def running(database, *handlers, attempts=1, more=lambda builder: builder, **store):
    """A started host on a manual clock. `await host.after(seconds)` moves that and settles."""
    clock = ManualClock()
    builder = database.builder(**store).clock(clock).retry(Retry(attempts, wait=0))
    for handler in handlers:
        builder.handler(handler)
    async with more(builder.workflows(secrets=[SECRET])).build() as host:

        async def after(seconds=0):
            await host.bus.wait_until_settled(20)
            await clock.advance(seconds)
            await host.bus.wait_until_settled(20)

        host.after, host.clock = after, clock
        yield host


async def until(condition):
    async with asyncio.timeout(20):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.005)


async def kinds(run):
    return [f"{entry.kind} {entry.name}".strip() for entry in await run.history()]
