from dataclasses import make_dataclass
from datetime import date
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model

from ferrite import Command, Event, Saga
from ferrite.catalog import ManifestError, diff, manifest
from ferrite.catalog.compatibility import unreadable
from ferrite.catalog.schemas import schema_of
from ferrite.durability.json_codec import JsonCodec

from .apps import Line, OrderPlaced, base, shop

ROUTE, QUEUE = "amqp://exchange/out", "amqp://queue/in"


def app(fields=None, *, kind=Event, handler="on", former=(), route=None, listen=None, **keywords):
    keywords = {"name": "thing.v1"} | keywords
    thing = create_model(
        "Thing", __base__=(BaseModel, kind), __cls_kwargs__=keywords, **fields or {}
    )

    async def on(message: thing): ...

    builder = base().handler(on, name=handler, aliases=former)
    if route:
        builder.publish(thing).to(route)
    if listen:
        builder.listen(listen)
    return manifest(builder.build())


def breaks(old, new):
    return [change.what for change in diff(old, new) if change.breaking]


def test_no_change():
    assert diff(manifest(shop().build()), manifest(shop().build())) == []


class Inner(BaseModel):
    n: int


class Renamed(BaseModel):
    n: int


class Other(BaseModel):
    n: str


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, {"a": (int, 0)}, []),
        ({"a": (int, 0)}, {}, []),
        ({"a": (int, 0)}, {"a": int}, []),
        ({"a": Inner}, {"a": Renamed}, []),
        ({"a": Line}, {"a": Line, "b": (int, 0)}, []),
        ({}, {"a": int}, ["stored messages break: `a` is required, but absent."]),
        ({"a": int}, {}, ["consumers break: `a` is required, but absent."]),
        (
            {"a": int},
            {"a": int | None},
            ["consumers break: `a` may be null, but is read as integer."],
        ),
        (
            {"a": float},
            {"a": int},
            ["stored messages break: `a` may be number, but is read as integer."],
        ),
        ({"a": str}, {"a": date}, ["stored messages break: `a` may not meet format='date'."]),
        (
            {"a": int},
            {"a": Annotated[int, Field(ge=1)]},
            ["stored messages break: `a` may not meet minimum=1."],
        ),
        (
            {"a": Literal["x", "y"]},
            {"a": Literal["x"]},
            ["stored messages break: `a` may be 'y', which is not read."],
        ),
        (
            {"a": Closed},
            {"a": create_model("Closed", __base__=Closed, b=(int, 0))},
            ["consumers break: `a.b` is not allowed."],
        ),
        (
            {"a": list[Inner] | None},
            {"a": list[Other] | None},
            [
                "stored messages break: `a[].n` may be integer, but is read as string.",
                "consumers break: `a[].n` may be string, but is read as integer.",
            ],
        ),
    ],
)
def test_fields(old, new, expected):
    assert breaks(app(old), app(new)) == expected
    assert diff(app(old), app(new))


def test_a_message_that_is_only_heard_may_ask_for_less():
    assert breaks(app({"a": int}, listen=QUEUE), app(listen=QUEUE)) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, {"name": "thing.v2"}, "aliases=['thing.v1']"),
        ({}, {"name": "thing.v2", "aliases": ["thing.v1"]}, None),
        ({"route": ROUTE}, {"route": ROUTE, "name": "v2", "aliases": ["thing.v1"]}, "now sent as"),
        ({"aliases": ["thing.v0"]}, {}, "lost the alias thing.v0"),
        ({}, {"handler": "other"}, "aliases=['on']"),
        ({}, {"handler": "other", "former": ["on"]}, None),
        ({"former": ["first"]}, {}, "aliases=['first']"),
        ({"kind": Command}, {"kind": Command, "handler": "other"}, None),
        ({}, {"kind": Command}, "from event to command"),
        ({"route": ROUTE}, {}, "no longer sent to"),
        ({}, {"route": ROUTE}, None),
        ({"listen": QUEUE}, {}, "no longer taken from"),
        ({"kind": Command[int], "listen": QUEUE}, {"kind": Command[str], "listen": QUEUE}, "reply"),
        ({"kind": Command[int], "listen": QUEUE}, {"kind": Command, "listen": QUEUE}, "reply"),
    ],
)
def test_names_and_ways(old, new, expected):
    found = breaks(app(**old), app(**new))
    assert [expected in each for each in found] == [True] if expected else found == []


def test_saga_state():
    def with_state(kind, name="saga.v1"):
        state = make_dataclass("State", [("count", kind, kind())])

        async def on(event: OrderPlaced, saga: Saga[state]) -> None: ...

        builder = (
            base().handler(on).saga(state, name=name, key="order_id", started_by=[OrderPlaced])
        )
        return manifest(builder.build())

    assert breaks(with_state(int), with_state(float)) == []
    assert "stored sagas break: `count`" in breaks(with_state(int), with_state(str))[0]
    assert "stranded" in breaks(with_state(int), with_state(int, "saga.v2"))[0]


@pytest.mark.parametrize("schema", [{"$ref": "#/$defs/Gone"}, {"type": "object", "properties": 1}])
def test_a_malformed_schema_is_named(schema):
    good = app()
    bad = good.model_copy(
        update={"messages": [good.messages[0].model_copy(update={"payload": schema})]}
    )
    with pytest.raises(ManifestError, match=r"schema of thing\.v1 is malformed"):
        diff(good, bad)


TYPES = st.recursive(
    st.sampled_from([int, str, bool, date, Literal["a", "b"], Literal["a"], Inner, Other]),
    lambda inner: st.one_of(
        inner.map(lambda t: list[t]),
        inner.map(lambda t: dict[str, t]),
        inner.map(lambda t: t | None),
        st.tuples(inner, inner).map(lambda ts: tuple[ts]),
        st.tuples(inner, inner).map(lambda ts: ts[0] | ts[1]),
    ),
    max_leaves=3,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(TYPES, TYPES, st.data())
def test_what_is_called_readable_can_be_read(written, other, data):
    codec = JsonCodec()
    schema = schema_of(written, codec)
    for wider in written, written | other, Any:
        assert unreadable(schema, schema_of(wider, codec)) == []
    if not unreadable(schema, schema_of(other, codec)):
        body = TypeAdapter(written).dump_json(data.draw(st.from_type(written)))
        TypeAdapter(other).validate_json(body)
