"""A value arrives equal, or is refused by name before anything is written."""

import json
import math
import re
from collections import deque
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, SecretStr, computed_field, create_model

from ferrite import Correlation, EncodingError, Event, Ferrite, Headers, WiringError
from ferrite.durability.parcels import Packer
from ferrite.sqlite import SqliteMessageStore
from tests.durability.kit import Write, Written, listener, writer


@dataclass
class Animal:
    name: str


@dataclass
class Dog(Animal):
    tricks: int = 0


class Colour(Enum):
    RED = 1


@pytest.fixture(params=["dataclass", "pydantic"])
def holder(request):
    """Makes a class whose one field, `value`, has the given type."""
    if request.param == "dataclass":
        return lambda annotation: make_dataclass("Holder", [("value", annotation)])
    return lambda annotation: create_model("Holder", value=(annotation, ...))


def round_trip(message):
    packer = Packer()
    return packer.decode(packer.encode(message, type(message)), type(message))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (str, "nul \x00, quote ', \U0001f600"),
        (bytes, b"text\x00"),
        (int, -(10**40)),
        (float, 0.1 + 0.2),
        (Decimal, Decimal("12345678901234567890.10")),
        (datetime, datetime(2030, 1, 2, 3, 4, 5, 6)),
        (datetime, datetime(2030, 7, 1, tzinfo=ZoneInfo("Asia/Kolkata"))),
        (timedelta, timedelta(days=-400, microseconds=1)),
        (UUID, UUID(int=7)),
        (Colour, Colour.RED),
        (dict[int, tuple[date, ...]], {1: (date(2030, 1, 1),)}),
        (frozenset[str], frozenset("ab")),
        (Animal | Dog, Dog("Rex", 3)),
    ],
)
def test_a_value_comes_back_the_same(holder, annotation, value):
    back = round_trip(holder(annotation)(value=value)).value
    assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (SecretStr, SecretStr("hunter2")),
        (Animal, Dog("hunter2", 3)),
        (list[Animal], [Animal("Tom"), Dog("Rex")]),
        (Any, date(2030, 1, 1)),
        (dict[str, Any], {"pair": (1, 2)}),
        (dict[Any, str], {1: "hunter2"}),
        (str, "lone \ud800"),
        (Any, object()),
    ],
)
def test_a_value_that_would_change_is_refused_by_name(holder, annotation, value):
    with pytest.raises(EncodingError, match=r"\bvalue\b[^ ]*(,|:| would)") as refused:
        round_trip(holder(annotation)(value=value))
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(float, math.nan), (float | None, math.nan), (float, -math.inf), (bytes, b"\xff\x00")],
)
def test_what_json_lacks_arrives_in_a_dataclass_or_a_model_that_allows_it(annotation, value):
    config = ConfigDict(
        ser_json_inf_nan="strings", ser_json_bytes="base64", val_json_bytes="base64"
    )
    able = create_model("Able", value=(annotation, ...), __config__=config)
    for kind in (make_dataclass("Holder", [("value", annotation)]), able):
        assert repr(round_trip(kind(value=value)).value) == repr(value)
    with pytest.raises(EncodingError, match=r"\bvalue[,:]"):
        round_trip(create_model("Plain", value=(annotation, ...))(value=value))


def test_the_repeated_hour_keeps_its_instant(holder):
    second = datetime(2030, 10, 27, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/London"))
    back = round_trip(holder(datetime)(value=second)).value
    assert back.astimezone(UTC) == second.astimezone(UTC)


def test_field_aliases_and_computed_fields_lose_nothing():
    class Order(BaseModel, extra="forbid"):
        order_id: int = Field(0, alias="orderId")
        total: int = Field(0, validation_alias="in", serialization_alias="out")

        @computed_field
        def double(self) -> int:
            return self.total * 2

    order = Order(**{"orderId": 1, "in": 2})
    assert round_trip(order) == order


def test_fields_that_would_be_left_out_are_refused():
    class Excluded(BaseModel):
        token: str = Field("", exclude=True)

    @dataclass
    class Late:
        token: str = field(default="", init=False, compare=False)

    late = Late()
    late.token = "set"
    for message in (Excluded(token="set"), late):
        with pytest.raises(EncodingError, match=r"\.token"):
            round_trip(message)


@dataclass(frozen=True)
class Account:
    id: int
    password: SecretStr = field(compare=False)


@pytest.mark.parametrize(
    ("annotation", "hold"),
    [
        (list[Account], lambda each: [each]),
        (deque[Account], lambda each: deque([each])),
        (frozenset[Account], lambda each: frozenset([each])),
        (dict[str, tuple[Account, ...]], lambda each: {"a": (each,)}),
    ],
)
def test_a_change_that_equality_overlooks_is_refused_inside_a_collection(holder, annotation, hold):
    with pytest.raises(EncodingError, match=r"\.password, a SecretStr") as refused:
        round_trip(holder(annotation)(value=hold(Account(1, SecretStr("hunter2")))))
    assert "hunter2" not in str(refused.value)


@pytest.mark.filterwarnings("error")
def test_a_deprecated_field_is_sent_with_no_warning():
    class Order(BaseModel):
        old: int = Field(deprecated=True)

    assert round_trip(Order(old=1)) == Order(old=1)


def test_a_wrongly_typed_field_is_refused():
    with pytest.raises(EncodingError, match="text"):
        round_trip(Written(5))


@dataclass
class Anything:
    value: Any


LEAVES = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.recursive(
        LEAVES | st.dates() | st.decimals(allow_nan=False),
        lambda each: st.lists(each) | st.tuples(each) | st.dictionaries(LEAVES, each),
        max_leaves=4,
    )
)
def test_any_value_is_equal_or_refused(value):
    try:
        assert round_trip(Anything(value)).value == value
    except EncodingError as error:
        assert "value" in str(error)


async def test_awkward_text_and_bytes_survive_each_store(database):
    @dataclass
    class Odd(Event, name="codec.odd"):
        text: str
        data: bytes

    heard, odd = [], Odd("\x00'$1 ferrite.x", bytes(range(256)))

    async def hear(event: Odd, headers: Headers, correlation: Correlation) -> None:
        heard.append((event, dict(headers), correlation))

    async with database.builder().handler(hear).build() as host:
        await host.bus.publish(odd, headers={"a\x00": "\n'"}, correlation_id="';--", key="'%")
        await host.bus.wait_until_settled()
    assert heard == [(odd, {"a\x00": "\n'"}, "';--")]


def test_a_message_that_cannot_be_stored_fails_the_build():
    @dataclass
    class Unnamed(Event):
        pass

    @dataclass
    class Opaque(Event, name="codec.opaque"):
        pattern: re.Scanner

    async def hear(event: Unnamed | Opaque) -> None: ...

    builder = Ferrite.builder().message_store(SqliteMessageStore(":memory:")).handler(hear)
    with pytest.raises(WiringError) as refused:
        builder.build()
    assert "Unnamed has no wire name" in str(refused.value)
    assert "Opaque.pattern cannot be encoded" in str(refused.value)


async def test_the_size_limit_is_8_mib(database):
    heard, most = [], 8 * 2**20 - len('{"text":""}')
    async with database.builder().handler(listener(heard)).build() as host:
        with pytest.raises(EncodingError, match="size limit of 8,388,608"):
            await host.bus.publish(Written("x" * (most + 1)))
        await host.bus.publish(Written("x" * most), key="through the store")
        await host.bus.wait_until_settled()
    assert [len(text) for text in heard] == [most]


async def test_an_oversized_cascade_or_header_writes_nothing(database):
    builder = database.builder().message_size_limit(100).handler(writer(database))
    async with builder.handler(listener([])).build() as host:
        with pytest.raises(EncodingError, match="size limit"):
            await host.bus.invoke(Write("x" * 100))
        with pytest.raises(EncodingError, match="size limit"):
            await host.bus.send(Write("x"), headers={"big": "x" * 100})
    assert (await database.notes(), await database.count()) == ([], 0)


class Reversed:
    content_type = "application/x-reversed"

    def encode(self, value, kind):
        return json.dumps(vars(value)).encode()[::-1]

    def decode(self, body, kind):
        return kind(**json.loads(body[::-1]))


async def test_each_body_is_read_by_the_codec_that_wrote_it(database):
    heard = []
    for text, builder in (("a", database.builder()), ("b", database.builder().codec(Reversed()))):
        producer = builder.handler(listener(heard)).build()
        await producer.start(consume=False)
        await producer.bus.publish(Written(text))
        await producer.stop()
    async with database.builder().handler(listener(heard)).build() as host:
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
    assert "No codec reads 'application/x-reversed'" in letter.error
    builder = database.builder().codec(Reversed(), write=False).handler(listener(heard))
    async with builder.build() as host:
        await host.dead_letters.replay(letter.id)
        await host.bus.wait_until_settled()
    assert heard == ["a", "b"]
