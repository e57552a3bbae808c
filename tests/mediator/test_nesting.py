import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import pytest

from ferrite import Attempt, Bus, Envelope, Headers, HostStateError, Next, Retry

from .kit import Boom, Do, Done, Inner, Session, recorder, turns, wire


async def test_nested_calls_run_their_own_middleware_and_share_headers_and_providers():
    made, got, layers = [], [], []

    async def session() -> AsyncIterator[Session]:
        await asyncio.sleep(0)
        made.append(Session())
        yield made[-1]
        made.append("cleanup")

    async def note(envelope: Envelope, call_next: Next):
        layers.append(type(envelope.message))
        return await call_next(envelope)

    async def do(command: Do, bus: Bus) -> None:
        await asyncio.gather(bus.invoke(Inner()), bus.invoke(Inner()))

    async def inner(command: Inner, session: Session, headers: Headers) -> None:
        got.append((session, headers))

    bus = wire(do, inner).provider(session).middleware(note).build().bus
    await bus.invoke(Do(), headers={"a": "1"})
    assert got == [(made[0], {"a": "1"})] * 2
    assert (made[1:], layers) == (["cleanup"], [Do, Inner, Inner])


async def test_of_concurrent_nested_calls_only_the_failed_are_undone():
    heard = []

    async def do(command: Do, bus: Bus) -> None:
        await asyncio.gather(*(bus.invoke(Inner(n)) for n in range(4)), return_exceptions=True)
        await turns()
        assert heard == []

    async def inner(command: Inner, bus: Bus) -> None:
        await turns(command.n)
        await bus.publish(Done(command.n))
        await turns(2)
        if command.n % 2:
            raise Boom

    async with wire(do, inner, recorder(heard)).build() as host:
        await host.bus.invoke(Do())
    assert heard == [0, 2]


async def test_a_caller_that_fails_undoes_its_nested_calls():
    heard = []

    async def do(command: Do, bus: Bus) -> None:
        with suppress(Boom):
            await bus.invoke(Inner(1))
        await bus.publish(Done(9))

    async def inner(command: Inner, bus: Bus) -> None:
        await bus.publish(Done(command.n))
        if command.n:
            await bus.invoke(Inner(0))
            raise Boom

    async with wire(do, inner, recorder(heard)).build() as host:
        await host.bus.invoke(Do())
    assert heard == [9]


async def test_a_nested_call_follows_its_own_retry_rule():
    heard = []

    async def do(command: Do, bus: Bus) -> None:
        await bus.invoke(Inner())

    async def inner(command: Inner, bus: Bus, attempt: Attempt) -> None:
        await bus.publish(Done(attempt))
        if attempt == 1:
            raise Boom

    async with wire(do, recorder(heard)).handler(inner, retry=Retry(2, 0)).build() as host:
        await host.bus.invoke(Do())
    assert heard == [2]


async def test_a_nested_call_that_outlives_its_attempt_fails_and_leaks_no_provider():
    steps, tasks, gate = [], [], asyncio.Event()

    async def session() -> AsyncIterator[Session]:
        await gate.wait()
        try:
            yield Session()
        finally:
            steps.append("cleanup")

    async def do(command: Do, bus: Bus) -> None:
        tasks.append(asyncio.create_task(bus.invoke(Inner())))
        await turns()

    async def inner(command: Inner, session: Session) -> None:
        steps.append("handler")

    await wire(do, inner).provider(session).build().bus.invoke(Do())
    gate.set()
    with pytest.raises(HostStateError, match="inside the handler"):
        await tasks[0]
    assert steps == ["cleanup"]


async def test_waiting_for_the_host_inside_a_handler_fails_at_once():
    refusals = []

    async def do(command: Do, bus: Bus) -> None:
        await bus.wait_until_settled()

    async def on_done(event: Done) -> None:
        for call in host.bus.wait_until_settled, host.stop:
            try:
                await call()
            except HostStateError as error:
                refusals.append("would wait for that handler" in str(error))

    async with wire(do, on_done).build() as host:
        with pytest.raises(HostStateError, match="would wait for that handler"):
            await host.bus.invoke(Do())
        await host.bus.publish(Done())
    assert refusals == [True, True]
