import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio
import pytest

from ferrite import Event, Ferrite, HostStateError
from ferrite.sqlite import SqliteMessageStore


@dataclass(frozen=True)
class Pinged(Event, name="pinged"):
    pass


def noting(log, name):
    async def lifespan():
        await asyncio.sleep(0.01)
        log.append(f"open {name}")
        yield
        log.append(f"close {name}")

    return lifespan


async def test_lifespans_nest_around_stored_work_at_each_start():
    log = []

    async def pong(event: Pinged) -> None:
        log.append("pong")

    builder = Ferrite.builder().message_store(SqliteMessageStore(":memory:")).handler(pong)
    builder.lifespan(noting(log, "a")).lifespan(asynccontextmanager(noting(log, "b")))
    host = builder.build()
    await host.start(consume=False)
    await host.bus.publish(Pinged())
    await host.stop()
    async with host:
        await host.bus.wait_until_settled()
    opened, closed = ["open a", "open b"], ["close b", "close a"]
    assert log == [*opened, *closed, *opened, "pong", *closed]


async def test_a_failed_setup_fails_the_start_and_closes_what_was_open():
    log = []

    async def broken():
        raise OSError("no disk")
        yield

    host = Ferrite.builder().lifespan(noting(log, "a")).lifespan(broken).build()
    with pytest.raises(OSError, match="no disk"):
        await host.start()
    assert log == ["open a", "close a"]


async def test_the_host_takes_no_message_during_setup_which_can_be_cancelled():
    began = asyncio.Event()

    async def slow():
        began.set()
        await asyncio.Event().wait()
        yield

    host = Ferrite.builder().lifespan(noting([], "a")).lifespan(slow).build()
    starting = asyncio.create_task(host.start())
    await began.wait()
    with pytest.raises(HostStateError, match="must be started"):
        await host.bus.publish(Pinged())
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting


async def test_a_task_group_may_span_a_start_and_a_stop_in_different_tasks():
    host = Ferrite.builder().lifespan(anyio.create_task_group).build()
    await asyncio.create_task(host.start())
    assert (await host.health()).ok
    await asyncio.create_task(host.stop())


async def test_a_lifespan_that_dies_fails_the_health_and_the_stop():
    go, ended = asyncio.Event(), asyncio.Event()

    async def fail():
        await go.wait()
        raise OSError

    async def lifespan():
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())
                yield
        finally:
            ended.set()

    host = Ferrite.builder().lifespan(lifespan).build()
    await host.start()
    go.set()
    await ended.wait()
    assert not (await host.health()).checks["lifespan"].ok
    with pytest.raises(ExceptionGroup):
        await host.stop()


async def takes_an_app(app):
    yield


async def never_yields():
    pass


def not_async():
    yield


@pytest.mark.parametrize("fn", [takes_an_app, never_yields, not_async, 5])
def test_what_is_not_a_lifespan_is_refused(fn):
    with pytest.raises(TypeError, match="async generator that yields once"):
        Ferrite.builder().lifespan(fn)
