import asyncio
import gc
import weakref
from collections.abc import AsyncIterator

import pytest

from ferrite import (
    Bus,
    Envelope,
    HostStateError,
    Next,
    NoHandlerError,
    Publish,
    Query,
    Send,
    WiringError,
)

from .kit import Ask, Boom, Do, Done, Inner, Session, recorder, wire


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (7, []),
        ((7, None), []),
        ((7, Publish(Done(1), Done(2))), [1, 2]),
        ((7, Publish(Done(1)), None, Publish(Done(2))), [1, 2]),
        ((7, Send(Do(3))), [3]),
    ],
)
async def test_the_reply_returns_before_any_cascade_starts(result, expected):
    heard = []

    async def ask(query: Ask):
        return result

    async def do(command: Do):
        return Publish(Done(command.n))

    bus = wire(ask, do, recorder(heard)).build().bus
    for _ in range(2):  # The first call of a type and the later ones take different paths.
        heard.clear()
        assert await bus.invoke(Ask()) == 7
        assert heard == []
        await bus.wait_until_settled()
        assert heard == expected


@pytest.mark.parametrize("result", [(1, None), ((1, None), Publish(Done()))])
async def test_a_tuple_is_the_reply_where_the_reply_is_a_tuple(result):
    class Pair(Query[tuple[int, None]]):
        pass

    async def pair(query: Pair):
        return result

    assert await wire(pair).build().bus.invoke(Pair()) == (1, None)


@pytest.mark.parametrize(
    "result", [Done(), [Done()], (None, Done()), [Publish(Done())], (Publish(Done()), 1)]
)
async def test_a_malformed_result_is_an_error(result):
    async def do(command: Do):
        return result

    bus = wire(do).build().bus
    for _ in range(2):
        with pytest.raises(WiringError, match="A handler returned"):
            await bus.invoke(Do())


async def test_a_send_with_no_destination_stops_all_the_cascades():
    heard = []

    async def do(command: Do):
        return Publish(Done()), Send(Inner())

    async with wire(do, recorder(heard)).build() as host:
        for _ in range(2):
            with pytest.raises(NoHandlerError):
                await host.bus.invoke(Do())
    assert heard == []


async def test_cascades_inherit_lineage_but_not_the_key():
    envelopes = []

    async def do(command: Do, envelope: Envelope) -> Publish[Done]:
        envelopes.append(envelope)
        return Publish(Done(), headers={"b": "2"})

    async def on_done(event: Done, envelope: Envelope) -> None:
        envelopes.append(envelope)

    async with wire(do, on_done).build() as host:
        sent = await host.bus.send(Do(), headers={"a": "1"}, key="k")
    cause, effect = envelopes
    assert sent == cause.id == effect.causation_id == effect.correlation_id != effect.id
    assert (effect.headers, effect.key) == ({"a": "1", "b": "2"}, None)


async def test_an_attempt_ends_in_order_and_holds_back_all_that_it_publishes():
    steps = []

    async def session(bus: Bus) -> AsyncIterator[Session]:
        yield Session()
        await bus.publish(Done(3))
        await asyncio.sleep(0.001)
        steps.append("cleanup")

    async def layer(envelope: Envelope, call_next: Next, bus: Bus):
        await call_next(envelope)
        await bus.publish(Done(2))
        steps.append("middleware")

    async def do(command: Do, bus: Bus, session: Session) -> None:
        await bus.publish(Done(1))
        await asyncio.sleep(0.001)
        steps.append("handler")

    builder = wire(do, recorder(steps)).provider(session).middleware(layer, only=Do)
    async with builder.build() as host:
        await host.bus.invoke(Do())
    assert steps == ["handler", "middleware", "cleanup", 1, 2, 3]


@pytest.mark.parametrize("fails", [False, True])
async def test_a_late_send_is_delivered_unless_its_attempt_failed(fails):
    heard, tasks = [], []

    async def do(command: Do, bus: Bus) -> None:
        await bus.publish(Done(1))
        tasks.append(asyncio.create_task(bus.publish(Done(2))))
        if fails:
            raise Boom

    async with wire(do, recorder(heard)).build() as host:
        if fails:
            with pytest.raises(Boom):
                await host.bus.invoke(Do())
            with pytest.raises(HostStateError, match=r"use host\.bus"):
                await tasks[0]
        else:
            await host.bus.invoke(Do())
            await tasks[0]
    assert heard == ([] if fails else [1, 2])


async def test_a_finished_attempt_is_freed_without_the_garbage_collector():
    references = []

    async def session() -> AsyncIterator[Session]:
        yield Session()

    async def do(command: Do, bus: Bus, session: Session) -> Publish[Done]:
        await bus.invoke(Inner())
        references.extend(map(weakref.ref, (command, bus, session)))
        return Publish(Done())

    async def inner(message: Inner | Done, bus: Bus, session: Session) -> None:
        references.extend(map(weakref.ref, (message, bus, session)))

    bus = wire(do, inner).provider(session).build().bus
    gc.disable()
    try:
        await bus.invoke(Do())
        await bus.send(Do())
        await bus.wait_until_settled()
        assert [reference() for reference in references] == [None] * 18
    finally:
        gc.enable()
