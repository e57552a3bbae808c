"""Old and new code share sagas."""

import asyncio
import json
from dataclasses import dataclass, field, replace

import pytest
from pydantic import BaseModel, ConfigDict, Field

from ferrite import EncodingError, Saga
from ferrite.durability.parcels import Packer
from ferrite.features.sagas.state import StoredState

from .kit import Add, Read, Tab, running, settle, tabs


@dataclass
class NewTab(Tab):
    tips: list[int] = field(default_factory=list)


async def add_tip(command: Add, saga: Saga[NewTab]) -> int:
    saga.state.total += command.amount
    saga.state.tips.append(command.amount)
    return 0


async def read(query: Read, saga: Saga[NewTab]) -> Tab:
    return saga.state


async def test_old_and_new_code_take_turns_and_neither_loses_anything(database):
    new = database.builder().saga(NewTab, name="tab.v1", key="tab", started_by=Add)
    old = tabs(database.builder(), started_by=Add)
    async with running(old, new.handler(add_tip).handler(read)) as [old, new]:
        await old.bus.invoke(Add("a", 1))
        calls = (host.bus.invoke(Add("a", n)) for host, n in [(old, 1), (new, 10)] * 5)
        await asyncio.gather(*calls)
        await old.bus.invoke(Add("a", 1))
        await settle(old, new)
        assert await new.bus.invoke(Read("a")) == NewTab(57, [], [10] * 5)


@dataclass(frozen=True)
class Line:
    sku: str


@dataclass(frozen=True)
class Voucher:
    code: str


@dataclass
class Order:
    main: Line | Voucher | None = None
    lines: list[Line] = field(default_factory=list)
    by_shop: dict[int, Line] = field(default_factory=dict)


def line(sku):
    return {"sku": sku, "new": sku.upper()}


NEWER = {
    "main": line("m"),
    "lines": [line("a"), line("b")],
    "by_shop": {"1": line("x"), "2": line("y")},
    "new": [2**70, 0.1, None],
}


def rewritten(kind, data, change):
    stored = StoredState(Packer(), kind)
    return json.loads(stored.write(change(stored.read(json.dumps(data).encode()))))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda o: {}, {}),
        (lambda o: {"main": Line("n")}, {"main": {"sku": "n", "new": "M"}}),
        (lambda o: {"main": None}, {"main": None}),
        (lambda o: {"main": Voucher("v")}, {"main": {"code": "v"}}),
        (lambda o: {"main": o.lines[1]}, {"main": line("b")}),
        (lambda o: {"lines": o.lines[::-1]}, {"lines": [line("b"), line("a")]}),
        (lambda o: {"lines": o.lines[1:]}, {"lines": [line("b")]}),
        (lambda o: {"lines": [*o.lines, Line("c")]}, {"lines": [*NEWER["lines"], {"sku": "c"}]}),
        (lambda o: {"lines": [Line("b"), Line("a")]}, {"lines": [line("b"), line("a")]}),
        (
            lambda o: {"main": o.lines[0], "lines": [Line("c"), o.lines[1]]},
            {"main": line("a"), "lines": [{"sku": "c"}, line("b")]},
        ),
        (lambda o: {"by_shop": {2: o.by_shop[2]}}, {"by_shop": {"2": line("y")}}),
    ],
)
def test_unknown_fields_stay_with_their_objects(change, expected):
    assert rewritten(Order, NEWER, lambda old: replace(old, **change(old))) == NEWER | expected


@pytest.mark.parametrize("extra", ["ignore", "forbid", "allow"])
def test_a_model_keeps_unknown_fields_whatever_it_says_of_extras(extra):
    class Model(BaseModel):
        model_config = ConfigDict(extra=extra)
        count: int = 0

    def count(state):
        state.count += 1
        return state

    assert rewritten(Model, {"count": 1, "new": "x"}, count) == {"count": 2, "new": "x"}


def test_a_list_item_is_not_replaced_at_the_cost_of_its_unknown_fields():
    def change(order):
        order.lines[0] = replace(order.lines[0], sku="c")
        return order

    with pytest.raises(EncodingError, match=r"Line .* 'new'.* in place"):
        rewritten(Order, NEWER, change)
    known = {"lines": [{"sku": "a"}, line("b")]}
    assert rewritten(Order, known, change)["lines"] == [{"sku": "c"}, line("b")]


def test_an_unknown_field_is_not_taken_for_the_field_whose_alias_it_is():
    class Model(BaseModel):
        count: int = Field(0, alias="n")

    assert rewritten(Model, {"count": 2, "n": 1}, lambda state: state) == {"count": 2, "n": 1}


@pytest.mark.parametrize("kind", [set, frozenset])
def test_the_items_of_a_set_keep_their_unknown_fields(kind):
    @dataclass
    class Basket:
        lines: kind[Line | Voucher | int]

    def change(basket):
        return Basket(basket.lines - {Line("a")} | {Voucher("w")})

    kept = [7, *map(line, "bcdefgh")]
    found = rewritten(Basket, {"lines": [line("a"), *kept]}, change)["lines"]
    assert sorted(found, key=str) == sorted([*kept, {"code": "w"}], key=str)
