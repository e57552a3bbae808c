from collections.abc import AsyncIterator
from contextlib import aclosing

import pytest

from ferrite import Bus, Envelope, Next

from .kit import Ask, Boom, Count, Done, Session, recorder, wire


def counting(steps):
    async def session() -> AsyncIterator[Session]:
        try:
            yield Session()
        finally:
            steps.append("cleanup")

    async def count(query: Count, session: Session, bus: Bus) -> AsyncIterator[int]:
        await bus.publish(Done(-1))
        for n in range(abs(query.n)):
            yield n
        if query.n < 0:
            raise Boom

    return wire(count, recorder(steps)).provider(session)


async def test_providers_and_messages_wait_for_the_end_of_the_stream():
    steps = []
    async with counting(steps).build() as host:
        async for n in host.bus.stream(Count(2)):
            steps.append(n)
            await host.bus.wait_until_settled()  # The consumer is not inside the handler.
    assert steps == [0, 1, "cleanup", -1]


async def test_a_stream_that_fails_or_is_closed_early_cleans_up_and_publishes_nothing():
    steps = []
    async with counting(steps).build() as host:
        with pytest.raises(Boom):
            async for n in host.bus.stream(Count(-1)):
                steps.append(n)
        async with aclosing(host.bus.stream(Count())) as items:
            steps.append(await anext(items))
    assert steps == [0, "cleanup", 0, "cleanup"]


async def test_a_stream_that_is_left_with_break_is_cleaned_up():
    steps = []
    async with counting(steps).build() as host:
        async for _ in host.bus.stream(Count()):
            break
        await host.bus.wait_until_settled()
    assert steps == ["cleanup"]


async def test_middleware_can_wrap_the_items():
    async def double(envelope: Envelope, call_next: Next):
        return (2 * n async for n in await call_next(envelope))

    async with counting([]).middleware(double, only=Count).build() as host:
        assert [n async for n in host.bus.stream(Count())] == [0, 2, 4]


async def test_a_handler_can_stream_and_keeps_its_own_messages():
    steps = []

    async def ask(query: Ask, bus: Bus) -> int:
        async for n in bus.stream(Count(2)):
            await bus.publish(Done(n))
        return 0

    async with counting(steps).handler(ask).build() as host:
        await host.bus.invoke(Ask())
    assert steps == ["cleanup", 0, 1, -1]
