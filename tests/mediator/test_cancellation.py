import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import nullcontext

import anyio
import pytest

from ferrite import Publish, Retry
from ferrite.dispatch import shield

from .kit import Do, Done, Session, forever, recorder, turns, wire


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    module = pytest.importorskip(request.param)
    return lambda main: module.run(main())


async def by_task(call, ready):
    task = asyncio.create_task(call)
    await ready.wait()
    for _ in range(3):
        task.cancel()
        await asyncio.sleep(0)
    await asyncio.wait([task])
    assert task.cancelled()


async def by_timeout(call, ready):
    async def expire():
        await ready.wait()
        timeout.reschedule(0)

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            expiring = asyncio.create_task(expire())
            await call
    await expiring
    assert asyncio.current_task().cancelling() == 0


async def by_anyio(call, ready):
    async def caller():
        await call
        await forever()

    async with anyio.create_task_group() as group:
        group.start_soon(caller)
        await ready.wait()
        group.cancel_scope.cancel()


@pytest.mark.parametrize("cancel", [by_task, by_timeout, by_anyio])
@pytest.mark.parametrize("during", ["handler", "cleanup"])
@pytest.mark.parametrize("holding", [nullcontext, anyio.create_task_group])
def test_cleanup_finishes_once_and_cascades_follow_only_success(run, cancel, during, holding):
    steps, ready = [], asyncio.Event()

    async def session() -> AsyncIterator[Session]:
        async with holding():
            try:
                yield Session()
            finally:
                ready.set()
                await asyncio.sleep(0.002)
                async with anyio.Lock():
                    await anyio.to_thread.run_sync(steps.append, "cleanup")

    async def do(command: Do, session: Session) -> Publish[Done]:
        if during == "handler":
            ready.set()
            await forever()
        return Publish(Done(1))

    async def main():
        async with wire(do, recorder(steps)).provider(session).build() as host:
            await cancel(host.bus.invoke(Do()), ready)

    run(main)
    assert steps == (["cleanup"] if during == "handler" else ["cleanup", 1])


@pytest.mark.parametrize("cancel", [by_task, by_timeout, by_anyio])
def test_providers_outlive_a_cancelled_handlers_thread(run, cancel):
    steps, ready = [], asyncio.Event()

    async def session() -> AsyncIterator[Session]:
        ready.set()
        try:
            yield Session()
        finally:
            steps.append("cleanup")

    def do(command: Do, session: Session) -> None:
        time.sleep(0.02)
        steps.append("thread")

    run(lambda: cancel(wire(do).provider(session).build().bus.invoke(Do()), ready))
    assert steps == ["thread", "cleanup"]


def test_leaving_anyios_shield_does_not_let_its_cancellation_reach_the_commit(run):
    steps = []

    async def commit():
        with shield.anyio_shield():
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.001)
        steps.append("committed")

    async def main():
        with anyio.CancelScope() as scope:
            scope.cancel()
            await shield.uninterrupted(commit())

    run(main)
    assert steps == ["committed"]


def test_a_cleanups_own_timeouts_still_work(run):
    steps = []

    async def session() -> AsyncIterator[Session]:
        yield Session()
        with anyio.move_on_after(0.001):
            await forever()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(forever(), 0.001)
        steps.append("cleanup")

    async def do(command: Do, session: Session) -> None: ...

    run(lambda: wire(do).provider(session).build().bus.invoke(Do()))
    assert steps == ["cleanup"]


@pytest.mark.parametrize("hang", [forever, lambda: turns(10**9)])
def test_a_hung_cleanup_is_given_up_after_the_grace(run, monkeypatch, hang):
    monkeypatch.setattr(shield, "GRACE", 0.01)
    steps, ready = [], asyncio.Event()

    async def session() -> AsyncIterator[Session]:
        yield Session()
        ready.set()
        try:
            await hang()
        except asyncio.CancelledError:
            steps.append("interrupted")
            raise

    async def do(command: Do, session: Session) -> None: ...

    run(lambda: by_task(wire(do).provider(session).build().bus.invoke(Do()), ready))
    assert steps == ["interrupted"]


async def test_a_handler_that_raises_cancelled_error_only_fails_itself():
    heard = []

    async def on_done(event: Done) -> None:
        heard.append(event.n)
        if event.n == 1:
            raise asyncio.CancelledError

    builder = wire(on_done, retry=Retry(2, 0, on=BaseException))
    async with builder.queue("default", concurrency=1).build() as host:
        await host.bus.publish(Done(1))
        await host.bus.publish(Done(2))
    [letter] = await host.dead_letters.list()
    assert (sorted(heard), letter.error_type) == ([1, 1, 2], "CancelledError")
