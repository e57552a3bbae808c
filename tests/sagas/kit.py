"""A small saga that counts, for the tests to drive."""

from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from ferrite import Command, Event, Query, Saga, Send


@dataclass
class Tab:
    total: int = 0
    log: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Opened(Event, name="tab.opened"):
    tab: str
    close_after: float | None = None


@dataclass(frozen=True)
class Add(Command[int], name="tab.add"):
    tab: str
    amount: int = 1


@dataclass(frozen=True)
class Close(Command, name="tab.close"):
    tab: str


@dataclass(frozen=True)
class Read(Query[Tab]):
    tab: str


class Runs(list):
    """Each run of a handler, whether or not it went on to commit."""


async def opened(event: Opened, saga: Saga[Tab], runs: Runs) -> Send[Close] | None:
    runs.append(event)
    saga.state.log.append("started" if saga.is_new else "joined")
    return Send(Close(event.tab), delay=event.close_after) if event.close_after else None


async def add(command: Add, saga: Saga[Tab], runs: Runs) -> int:
    runs.append(command)
    saga.state.total += command.amount
    if command.amount < 0:
        raise ValueError("negative")
    return saga.state.total


async def close(command: Close, saga: Saga[Tab], runs: Runs) -> None:
    runs.append(command)
    saga.state.log.append("closed")
    saga.complete()


async def read(query: Read, saga: Saga[Tab]) -> Tab:
    return saga.state


def tabs(builder, runs=None, *, add=add, started_by=(Opened,), **options):
    builder.saga(Tab, name="tab.v1", key="tab", started_by=started_by, **options)
    builder.service(Runs() if runs is None else runs)
    return builder.handler(opened).handler(add).handler(close).handler(read)


@asynccontextmanager
async def running(*builders):
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(each.build()) for each in builders]


async def settle(*hosts):
    for host in hosts:
        await host.bus.wait_until_settled(timeout=30)
    assert await hosts[0].dead_letters.list() == []


async def start(host, *names):
    for name in names:
        await host.bus.publish(Opened(name))
    await settle(host)
