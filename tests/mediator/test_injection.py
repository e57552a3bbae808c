import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import NewType, Protocol

import pytest

from ferrite import Attempt, Correlation, Envelope, Headers, Publish

from .kit import Ask, Boom, Do, Done, Session, recorder, wire

First = NewType("First", int)
Second = NewType("Second", int)


class Sized(Protocol):
    def __len__(self) -> int: ...


async def test_services_are_found_by_type():
    async def ask(query: Ask, a: First, /, items: Sized, *, b: Second) -> int:
        return a + b + len(items)

    builder = wire(ask).service(100, as_type=First).service(20, as_type=Second)
    assert await builder.service("abc", as_type=Sized).build().bus.invoke(Ask()) == 123


async def test_a_parameter_with_a_default_is_optional():
    async def ask(query: Ask, a: First = 1, b: Second | None = None) -> int:
        return a + (b or 0)

    assert await wire(ask).service(20, as_type=Second).build().bus.invoke(Ask()) == 21
    assert await wire(ask).build().bus.invoke(Ask()) == 1


async def test_built_ins_describe_the_message():
    got = []

    async def do(command: Do, e: Envelope, c: Correlation, h: Headers, a: Attempt) -> None:
        got.append((e.message, e.origin, e.causation_id, c, dict(h), a))

    await wire(do).build().bus.invoke(Do(), headers={"user": "ann"}, correlation_id="c1")
    assert got == [(Do(), "local", None, "c1", {"user": "ann"}, 1)]


async def test_a_provider_runs_once_for_each_attempt():
    made = []

    def session() -> Session:
        made.append(Session())
        return made[-1]

    async def first(session: Session) -> First:
        return session

    async def do(command: Do, session: Session, through: First) -> None:
        assert session is through is made[-1]

    bus = wire(do).provider(first).provider(session).build().bus
    await bus.invoke(Do())
    await bus.invoke(Do())
    assert len(made) == 2


async def test_cleanups_run_newest_first_and_see_the_error_but_cannot_hide_it():
    seen, boom = [], Boom()

    def first() -> Iterator[First]:
        try:
            yield 1
        except Boom as error:
            seen.append(("first", error))

    @asynccontextmanager
    async def second(first: First) -> AsyncIterator[Second]:
        try:
            yield 2
        except Boom as error:
            seen.append(("second", error))

    async def do(command: Do, second: Second) -> None:
        raise boom

    with pytest.raises(Boom) as caught:
        await wire(do).provider(first).provider(second).build().bus.invoke(Do())
    assert caught.value is boom
    assert seen == [("second", boom), ("first", boom)]


async def test_a_failing_provider_cleans_up_those_before_it():
    closed = []

    def first() -> Iterator[First]:
        try:
            yield 1
        finally:
            closed.append(True)

    async def second(first: First) -> AsyncIterator[Second]:
        raise Boom
        yield

    async def do(command: Do, second: Second) -> None: ...

    with pytest.raises(Boom):
        await wire(do).provider(first).provider(second).build().bus.invoke(Do())
    assert closed == [True]


async def test_a_failing_cleanup_fails_the_attempt_and_stops_its_cascades():
    heard = []

    async def session() -> AsyncIterator[Session]:
        yield Session()
        await asyncio.sleep(0)
        raise Boom

    async def do(command: Do, session: Session) -> Publish[Done]:
        return Publish(Done())

    async with wire(do, recorder(heard)).provider(session).build() as host:
        with pytest.raises(Boom):
            await host.bus.invoke(Do())
    assert heard == []


async def test_override_replaces_a_service_or_a_provider():
    def second(missing: Session) -> Second:
        raise AssertionError

    async def ask(query: Ask, a: First, b: Second) -> int:
        return a + b

    builder = wire(ask).override(First, 10).service(1, as_type=First).provider(second)
    assert await builder.override(Second, 5).build().bus.invoke(Ask()) == 15
