import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from ferrite import Command, Event


@dataclass(frozen=True)
class Job(Command, name="flow.job"):
    n: int
    tenant: str = ""


@dataclass(frozen=True)
class Other(Command, name="flow.other"):
    n: int = 0


@dataclass(frozen=True)
class Seen(Event, name="flow.seen"):
    n: int


def recorder(done, kind=Job):
    async def record(message: kind) -> None:
        done.append(message.n)

    return record


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


@asynccontextmanager
async def started(builder, **options):
    host = builder.build()
    await host.start(**options)
    try:
        yield host
    finally:
        await host.stop(timeout=5)


@asynccontextmanager
async def replicas(count, make_builder):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(started(make_builder())) for _ in range(count)]
