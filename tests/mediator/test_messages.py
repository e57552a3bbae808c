from dataclasses import dataclass, make_dataclass
from datetime import UTC, datetime
from typing import TypeVar

import pytest
from pydantic import BaseModel

from ferrite import Command, Event, NoHandlerError, Publish, Query, Send
from ferrite.contracts.messages import reply_type, wire_names

from .kit import Ask, Count, Do, Done, wire

T = TypeVar("T")


@dataclass
class Plain(Command[int], name="add.v2", aliases=["add.v1"]):
    n: int


@dataclass(frozen=True, slots=True)
class Slotted(Command[int], name="add.v2", aliases=["add.v1"]):
    n: int


class Model(BaseModel, Command[int], name="add.v2", aliases=["add.v1"]):
    n: int


@pytest.mark.parametrize("kind", [Plain, Slotted, Model])
async def test_each_style_of_class_is_a_message(kind):
    async def add(command: kind) -> int:
        return command.n + 1

    class Child(kind):
        pass

    assert await wire(add).build().bus.invoke(kind(n=1)) == 2
    assert (wire_names(kind), reply_type(kind)) == (("add.v2", "add.v1"), int)
    assert (wire_names(Child), reply_type(Child)) == ((), int)


def test_slots_leave_no_dict():
    assert not hasattr(Slotted(1), "__dict__")


def test_a_reply_type_passes_through_a_generic_base():
    class Base(Query[T]):
        pass

    class Name(Base[str]):
        pass

    assert (reply_type(Name), reply_type(Do)) == (str, type(None))


async def test_no_field_name_is_reserved():
    names = ["id", "name", "aliases", "headers", "key", "correlation_id", "message"]
    kind = make_dataclass("Wide", names, bases=(Query[list],))

    async def read(query: kind) -> list:
        return [getattr(query, name) for name in names]

    assert await wire(read).build().bus.invoke(kind(*names)) == names


@pytest.mark.parametrize("name", ["", "two words", "a.*", "x" * 256, 7])
def test_a_bad_wire_name_is_refused(name):
    with pytest.raises(ValueError, match="cannot be a wire name"):
        type("Bad", (Event,), {}, name=name)


async def test_a_subscriber_of_a_base_or_union_runs_once_for_each_event():
    class Special(Done):
        pass

    class Other(Event):
        pass

    heard = []

    async def on_union(event: Done | Special | Other) -> None:
        heard.append(type(event))

    async with wire(on_union).build() as host:
        for kind in Done, Special, Other:
            await host.bus.publish(kind())
    assert heard == [Done, Special, Other]


async def test_only_an_event_may_have_no_handler():
    bus = wire().build().bus
    await bus.publish(Done())
    for call in bus.invoke, bus.send:
        with pytest.raises(NoHandlerError, match=r"No handler takes Do\. Add \.handler"):
            await call(Do())


@pytest.mark.parametrize(
    ("call", "message", "advice"),
    [
        ("invoke", Do, r"Pass an instance: Do\(\.\.\.\)"),
        ("invoke", Done(), r"an event\. Use bus\.publish"),
        ("invoke", Count(), r"bus\.stream"),
        ("invoke", {}, "not a message"),
        ("publish", Do(), r"a command\. Use bus\.invoke"),
        ("send", Ask(), r"a query\. Use bus\.invoke"),
        ("stream", Ask(), r"a query\. Use bus\.invoke"),
    ],
)
async def test_the_wrong_call_names_the_right_one(call, message, advice):
    with pytest.raises(TypeError, match=advice):
        await getattr(wire().build().bus, call)(message)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"at": datetime(2030, 1, 1)}, "naive datetime"),
        ({"at": datetime.now(UTC), "delay": 1}, "Keep one"),
        ({"delay": -1}, "zero or more"),
        ({"delay": float("nan")}, "finite"),
        ({"expires_in": "1s"}, "seconds or a timedelta"),
        ({"headers": {"n": 1}}, "convert with str"),
        ({"key": ""}, "1 to 255 bytes"),
        ({"priority": 1.5}, "must be an int"),
        ({"dealy": 1}, "dealy= is not an option"),
    ],
)
async def test_bad_options_are_refused_where_they_are_given(options, text):
    with pytest.raises((TypeError, ValueError), match=text):
        await wire().build().bus.publish(Done(), **options)
    with pytest.raises((TypeError, ValueError), match=text):
        Send(Do(), **options)


def test_cascades_compare_by_value():
    assert Publish(Done(1), key="a") == Publish(Done(1), key="a")
    assert Publish(Done(1), key="a") != Publish(Done(1))
    assert Publish() != Send()
    assert repr(Send(Do(1), delay=2)) == "Send(Do(n=1), delay=2.0)"
