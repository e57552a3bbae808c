from collections.abc import AsyncIterator
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from ferrite import Envelope, Event, Ferrite, Next, Saga, StreamQuery, WiringError
from ferrite.sqlite import SqliteMessageStore

from .kit import Close, Opened, Runs, Tab, close, tabs


def stored():
    return Ferrite.builder().message_store(SqliteMessageStore(":memory:"))


def problem(builder):
    with pytest.raises(WiringError) as caught:
        builder.build()
    [only] = caught.value.problems
    return str(only)


@dataclass(frozen=True)
class Keyless(Event, name="tab.keyless"):
    table: str


@dataclass(frozen=True)
class Fractional(Event, name="tab.fractional"):
    tab: float


class Modelled(BaseModel, Event, name="tab.modelled"):
    tab: int


@dataclass(frozen=True)
class Computed(Event, name="tab.computed"):
    @property
    def tab(self):
        return "a"


def handler_of(kind):
    async def handle(event: kind, saga: Saga[Tab]) -> None:
        pass

    return handle


def test_a_message_that_lacks_the_key_is_named_with_its_handler():
    text = problem(tabs(stored()).handler(handler_of(Modelled | Computed | Keyless)))
    assert "Keyless lacks 'tab', the key of saga 'tab.v1'" in text
    assert "test_wiring.py:" in text


def test_a_key_of_the_wrong_type():
    assert "is a float" in problem(tabs(stored()).handler(handler_of(Fractional)))


def test_a_saga_needs_a_store():
    assert ".message_store(" in problem(tabs(Ferrite.builder()))


def test_a_saga_that_is_not_declared():
    assert ".saga(Tab, name=" in problem(stored().handler(handler_of(Opened)))


def test_a_saga_that_nothing_starts():
    assert "Nothing starts saga 'tab.v1'" in problem(tabs(stored(), started_by=Keyless))


def test_two_sagas_with_one_name():
    @dataclass
    class Other:
        pass

    builder = tabs(stored()).saga(Other, name="tab.v1", key="tab", started_by=Opened)
    assert "share a name" in problem(builder)


@pytest.mark.parametrize("state", [Keyless, dict])
def test_a_state_that_cannot_be_made(state):
    builder = stored().saga(state, name="x", key="tab", started_by=Opened)
    assert f"{state.__name__}() cannot be a new saga's state" in problem(builder)


def test_only_a_handler_may_ask():
    async def peek(envelope: Envelope, call_next: Next, saga: Saga[Tab]):
        return await call_next(envelope)

    def total(saga: Saga[Tab]) -> int:
        return saga.state.total

    async def show(event: Modelled, total: int) -> None:
        pass

    assert "only a handler may" in problem(tabs(stored()).middleware(peek, only=Close))
    assert "only a handler may" in problem(tabs(stored()).provider(total).handler(show))


def test_a_stream_cannot_have_a_saga():
    @dataclass(frozen=True)
    class Watch(StreamQuery[int]):
        tab: str

    async def watch(query: Watch, saga: Saga[Tab]) -> AsyncIterator[int]:
        yield 0

    assert "StreamQuery" in problem(tabs(stored()).handler(watch))


@pytest.mark.parametrize(
    "bad", [{"key": 3}, {"started_by": []}, {"started_by": [int]}, {"retention": 0}, {"name": ""}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        stored().saga(Tab, **{"name": "x", "key": "tab", "started_by": [Opened]} | bad)


async def test_a_handler_can_be_called_with_no_host():
    saga = Saga(Tab())
    await close(Close("a"), saga, Runs())
    assert saga.completed
