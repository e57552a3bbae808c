"""Checked, never run. Exactly the lines that end in "rejected" must be errors."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import assert_type

from pydantic import BaseModel

from ferrite import (
    Builder,
    Bus,
    Command,
    Event,
    Ferrite,
    Flow,
    Host,
    Publish,
    Query,
    Send,
    StreamQuery,
)


@dataclass(frozen=True, slots=True)
class Add(Command[int], name="add.v1", aliases=["add"]):
    title: str


class Rename(BaseModel, Command[str], name="rename.v1"):
    title: str


@dataclass
class Clear(Command): ...


@dataclass
class Find(Query[list[str] | None], name="find.v1"): ...


@dataclass
class Titles(StreamQuery[str], name="titles.v1"): ...


class Ids(BaseModel, StreamQuery[int], name="ids.v1"): ...


@dataclass
class Added(Event, name="added.v1"): ...


class Renamed(BaseModel, Event, name="renamed.v1"): ...


async def inferred(bus: Bus) -> None:
    assert_type(await bus.invoke(Add("milk")), int)
    assert_type(await bus.invoke(Rename(title="tea")), str)
    assert_type(await bus.invoke(Clear()), None)
    assert_type(await bus.invoke(Find()), list[str] | None)
    assert_type(bus.stream(Titles()), AsyncGenerator[str, None])
    async for each in bus.stream(Ids()):
        assert_type(each, int)
    assert_type(await bus.send(Add("milk"), delay=5, key=1), str)
    await bus.publish(Renamed(), headers={"user": "u"})
    assert_type(Publish(Added()), Publish[Added])
    assert_type(Send(Clear()), Send[Clear])
    assert_type(Ferrite.builder().handler(cascading), Builder)
    assert_type(Ferrite.builder().build(), Host)


async def cascading(command: Add) -> tuple[int, Publish[Added | Renamed]]:
    return 1, Publish(Added(), Renamed())


async def double(number: int) -> int:
    return number * 2


def spell(number: int) -> str:
    return str(number)


async def workflow(command: Add, flow: Flow, bus: Bus) -> None:
    assert_type(await flow.step("a", double, 1, undo=spell), int)
    assert_type(await flow.step("b", spell, 1), str)
    assert_type(await flow.wait_for("c", Added), Added)
    assert_type(await flow.child("d", Add("milk")), int)
    assert_type((await flow.map("e", [Add("milk")])).results, dict[int, int])
    assert_type(await (await bus.start(Add("milk"), id=1, deadline=5)).result(), int)
    assert_type(await bus.run("r", Add).result(), int)
    async for frame in bus.run("r").progress(Added):
        assert_type(frame, Added)


async def mistaken(bus: Bus) -> None:
    await bus.invoke(Added())  # rejected
    await bus.invoke(Renamed())  # rejected
    await bus.invoke(Add)  # rejected
    await bus.invoke(Titles())  # rejected
    await bus.publish(Add("milk"))  # rejected
    await bus.publish(Rename(title="tea"))  # rejected
    await bus.publish(Added(), dealy=5)  # rejected
    await bus.send(Find())  # rejected
    await bus.start(Added())  # rejected
    bus.stream(Find())  # rejected
    Publish(Clear())  # rejected
    Send(Added())  # rejected
