import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

from ferrite import Command, Event, Ferrite, WiringError
from ferrite.catalog import Manifest, ManifestError, asyncapi, describe, graph, manifest
from ferrite.durability.json_codec import JsonCodec

from .apps import Line, OrderPlaced, PlaceOrder, Sweep, base, search, shop

ORDER = PlaceOrder(
    lines=[Line(SKU="a", parts=[Line(SKU="b")])],
    payment={"kind": "cash"},
    at=(1, 2),
    total="9.50",
    discriminator=b"x",
)
BODY = json.loads(JsonCodec().encode(ORDER, PlaceOrder))


@pytest.fixture(scope="module")
def wired():
    return manifest(shop().build(), "shop")


def test_a_schema_describes_what_the_codec_writes(wired):
    message = wired.message("order/place")
    assert (message.name, message.description) == ("order.place.v1", "Asks for an order.")
    assert message.reply == {"type": "integer"}
    jsonschema.validate(BODY, message.payload)
    for wrong in None, BODY | {"lines": [{"SKU": "a"}]}:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, message.payload)


def test_a_message_that_stays_in_memory_needs_no_schema(wired):
    peek = wired.messages[0]
    assert (peek.name, peek.named, peek.payload, peek.description) == ("Peek", False, None, "")


def test_it_is_the_same_in_any_process_and_reads_back(wired):
    code = (
        "from ferrite.catalog import manifest; from tests.catalog.apps import shop;"
        "print(manifest(shop().build(), 'shop').to_json(), end='')"
    )
    env, root = os.environ | {"PYTHONHASHSEED": "7"}, Path(__file__).parents[2]
    text = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=root, text=True)
    assert text == wired.to_json()
    assert Manifest.from_json(text) == wired
    assert "hunter2" not in text and ".py" not in text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ferrite_manifest": 2}, "ferrite_manifest"),
        ({"messages": [{}]}, "messages.0.name"),
        ({"messages": []}, "not among its messages"),
    ],
)
def test_a_malformed_manifest_is_named(wired, change, cause):
    with pytest.raises(ManifestError, match=f"old.json is not a manifest .*{cause}"):
        Manifest.from_json(json.dumps(json.loads(wired.to_json()) | change), "old.json")


def test_a_declared_command_needs_a_destination():
    with pytest.raises(WiringError, match="Sweep is required"):
        Ferrite.builder().emits(Sweep, by="cron").build()


def test_a_base_class_stands_for_its_named_subclasses():
    class Base(Event): ...

    @dataclass(slots=True)
    class Child(Base, name="child.v1"): ...

    async def hear(event: Base) -> None: ...

    host = base().handler(hear, name="hear").publish(Base).to("amqp://exchange/all").build()
    found = manifest(host)
    assert [each.name for each in found.messages] == ["Base", "child.v1"]
    assert found.message("child.v1").routes == ("amqp://exchange/all",)
    assert [each.name for each in found.handlers_of("child.v1")] == ["hear"]


def test_describe():
    found = {each.title: each for each in describe(shop().build())}
    [place], [track], [peek] = (found[n].handlers for n in ("PlaceOrder", "OrderPlaced", "Peek"))
    assert (place.queue, place.transactional, place.timeout) == ("default", True, 5)
    assert (place.middleware, track.middleware) == (("timing",), ())
    assert place.retries == (
        "3 attempts on OSError, 2 s apart",
        "5 attempts on any error, with backoff, in the background",
    )
    assert (peek.queue, peek.retries) == (None, ())
    assert found["OrderPlaced"].routes == ("amqp://exchange/orders",)


def test_describe_gives_no_queue_to_a_command_that_cannot_be_stored():
    @dataclass
    class Unnamed(Command):
        pass

    async def handle(command: Unnamed) -> None: ...

    [message] = describe(base().handler(handle).build())
    assert [(each.queue, each.durable, each.retries) for each in message.handlers] == [
        (None, False, ())
    ]


def test_the_graph_joins_a_route_to_a_listener(wired):
    assert graph(wired, manifest(search().build(), "search")).to_text() == (
        """\
shop
  Peek (query)
    to   peek
  audited.v1 (event)
    from place
  order.place.v1 (command)
    from post_order
    to   place
  order.placed.v1 (event)
    from place
    to   track (saga)
    to   search via amqp://exchange/orders
  sweep.v1 (command)
    from nightly (schedule)
    to   sweep
search
  order.placed.v1 (event)
    from shop via amqp://exchange/orders
    to   index
"""
    )


def test_a_listener_on_another_exchange_is_not_joined(wired):
    text = graph(wired, manifest(search(bind="other").build(), "search")).to_text()
    assert "to   amqp://exchange/orders" in text and "from amqp://queue/search" in text
    assert " via " not in text


def test_two_applications_need_two_names(wired):
    with pytest.raises(ManifestError, match="--name"):
        graph(wired, wired)


def test_mermaid_keeps_names_as_text():
    host = search().emits(OrderPlaced, by='"]; <b>\n').build()
    assert graph(manifest(host, "end")).to_mermaid() == (
        """\
flowchart LR
  subgraph app0["end"]
    n0(["order.placed.v1"])
    n1["index"]
    n2[/"#34;#93;#59; #60;b#62;#10;"/]
  end
  n0 --> n1
  n2 --> n0
"""
    )


def references(value):
    if isinstance(value, dict):
        yield from [value["$ref"]] if "$ref" in value else ()
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from references(each)


@pytest.mark.parametrize("builder", [shop, search, Ferrite.builder])
def test_asyncapi_is_valid_and_its_references_resolve(builder):
    schema = json.loads((Path(__file__).parent / "asyncapi_schema/3.0.0.json").read_bytes())
    validator, document = jsonschema.Draft7Validator(schema), asyncapi(manifest(builder().build()))
    validator.validate(document)
    assert not validator.is_valid(document | {"operations": {"x": {"action": "publish"}}})
    for reference in references(document):
        target = document
        for part in reference.split("/")[1:]:
            target = target[part]


def test_asyncapi_has_the_operations_and_usable_payloads(wired):
    document = asyncapi(wired)
    assert list(document["operations"]) == ["receive.local.default", "send.amqp.exchange.orders"]
    assert document["channels"]["amqp.exchange.orders"]["address"] == "orders"
    payload = document | {"$ref": "#/components/messages/order.place.v1/payload"}
    validator = jsonschema.Draft7Validator(payload)
    validator.validate(BODY)
    assert not validator.is_valid(BODY | {"at": [1, "2"]})
    assert not validator.is_valid(BODY | {"discriminator": 1})
