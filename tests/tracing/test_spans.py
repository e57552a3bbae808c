import asyncio
import subprocess
import sys
from dataclasses import dataclass

import asyncpg
import httpx
import pytest
from fastapi import FastAPI
from opentelemetry import baggage, context
from opentelemetry.trace import SpanKind, StatusCode

from ferrite import Attempt, Batch, Bus, Command, Event, Ferrite, Headers, Publish, PutOff, Retry
from ferrite.contracts.ids import new_id
from ferrite.sqlite import SqliteMessageStore
from ferrite_amqp import AmqpTransport
from ferrite_postgres import PostgresMessageStore


@dataclass
class Place(Command[int], name="place"):
    pass


@dataclass
class Price(Command[int], name="price"):
    pass


@dataclass
class Placed(Event, name="placed"):
    pass


async def place(command: Place) -> tuple[int, Publish[Placed]]:
    return 1, Publish(Placed())


async def flaky(event: Placed, attempt: Attempt) -> None:
    if attempt == 1:
        raise OSError("down")


async def price(command: Price) -> int:
    return 2


@pytest.fixture(params=["memory", "sqlite"])
def builder(request, sdk):
    builder = Ferrite.builder().opentelemetry(**sdk.providers).retry(Retry(2, wait=0))
    if request.param == "sqlite":
        builder.message_store(SqliteMessageStore(":memory:"))
    return builder


async def test_a_cascade_and_its_retry_stay_in_the_trace(builder, sdk):
    async with builder.handler(place).handler(flaky).build() as host:
        with sdk.span("request"):
            await host.bus.invoke(Place(), correlation_id="order-1")
        await host.bus.wait_until_settled()
    assert sdk.tree() == [
        "request",
        "  invoke place",
        "    create placed",
        "      process placed",
        "      process placed",
    ]
    [created], (failed, done) = sdk.spans("create"), sdk.spans("process")
    assert (created.kind, done.kind) == (SpanKind.PRODUCER, SpanKind.CONSUMER)
    assert [link.context.span_id for link in done.links] == [created.context.span_id]
    assert dict(failed.attributes) == {
        "messaging.system": "ferrite",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "placed",
        "messaging.destination.subscription.name": "flaky",
        "messaging.message.id": created.attributes["messaging.message.id"],
        "messaging.message.conversation_id": "order-1",
        "error.type": "OSError",
        "ferrite.queue": "default",
        "ferrite.attempt": 1,
        "ferrite.outcome": "retry",
    }
    assert failed.events[0].attributes["exception.message"] == "down"
    assert (failed.status.status_code, done.status.is_unset) == (StatusCode.ERROR, True)


async def test_every_invoke_has_a_span(sdk):
    host = Ferrite.builder().opentelemetry(**sdk.providers).handler(price).build()
    assert [await host.bus.invoke(Price()) for _ in range(3)] == [2, 2, 2]
    assert sdk.tree() == ["invoke price"] * 3


async def test_an_injected_bus_sends_from_the_current_span(builder, sdk):
    async def outer(command: Place, bus: Bus) -> int:
        with sdk.span("own"):
            await bus.send(Price())
        return await bus.invoke(Price())

    async with builder.handler(outer).handler(price).build() as host:
        await host.bus.send(Place())
        await host.bus.wait_until_settled()
    assert sdk.tree() == [
        "send place",
        "  process place",
        "    own",
        "      create price",
        "        process price",
        "    invoke price",
    ]


async def test_baggage_and_headers_travel_and_do_not_leak(builder, sdk):
    seen = {}

    async def hear(event: Placed, headers: Headers) -> None:
        seen[headers["user"]] = baggage.get_baggage("tenant")

    async with builder.handler(hear).build() as host:
        token = context.attach(baggage.set_baggage("tenant", "acme"))
        await host.bus.publish(Placed(), headers={"user": "a"})
        context.detach(token)
        await host.bus.publish(Placed(), headers={"user": "b"})
        await host.bus.wait_until_settled()
    assert seen == {"a": "acme", "b": None}
    assert len({span.context.trace_id for span in sdk.spans()}) == 2


@pytest.mark.parametrize("valid", [True, False])
async def test_a_given_traceparent_is_continued_if_it_is_valid(builder, sdk, valid):
    header = f"00-{77:032x}-{5:016x}-01" if valid else "\x00nonsense"
    async with builder.handler(price).build() as host:
        await host.bus.send(Price(), headers={"traceparent": header})
        await host.bus.wait_until_settled()
    [trace_id] = {span.context.trace_id for span in sdk.spans()}
    assert (trace_id == 77, len(sdk.spans())) == (valid, 2)


async def test_putting_off_is_no_error(builder, sdk):
    async def later(event: Placed) -> None:
        raise PutOff(3600, parked=True)

    async with builder.handler(later).build() as host:
        await host.bus.publish(Placed())
        await host.bus.wait_until_settled()
    [span] = sdk.spans("process")
    assert (span.attributes["ferrite.outcome"], span.status.is_unset) == ("put_off", True)


async def test_an_exception_with_no_text_comes_out_as_it_is(sdk):
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    async def fail(command: Price) -> int:
        raise Mute

    with pytest.raises(Mute):
        await (
            Ferrite.builder()
            .opentelemetry(**sdk.providers)
            .handler(fail)
            .build()
            .bus.invoke(Price())
        )
    assert sdk.spans()[0].attributes["error.type"] == "Mute"


async def test_a_failed_commit_fails_the_span(postgres_url, sdk):
    async def swallow(event: Placed, db: asyncpg.Connection) -> None:
        with pytest.raises(asyncpg.DivisionByZeroError):
            await db.execute("SELECT 1/0")

    builder = Ferrite.builder().message_store(PostgresMessageStore(postgres_url))
    async with (
        builder.opentelemetry(**sdk.providers).handler(swallow, retry=Retry(1)).build() as host
    ):
        await host.bus.publish(Placed())
        await host.bus.wait_until_settled()
    assert sdk.spans("process")[0].attributes["ferrite.outcome"] == "dead"


async def test_a_batch_links_to_each_sender(database, sdk):
    async def many(events: list[Placed]) -> None: ...

    builder = database.builder().opentelemetry(**sdk.providers)
    async with builder.handler(many, batch=Batch(size=2, wait=30)).build() as host:
        for _ in range(2):
            await host.bus.publish(Placed())
        await host.bus.wait_until_settled()
    [span] = sdk.spans("process")
    assert (span.parent, span.attributes["messaging.batch.message_count"]) == (None, 2)
    assert {k.context.span_id for k in span.links} == {s.context.span_id for s in sdk.spans("pub")}


async def test_one_trace_from_a_request_through_outbox_and_broker(postgres_url, rabbitmq, sdk):
    name, heard = new_id(), asyncio.Event()

    def application(schema):
        builder = Ferrite.builder().message_store(PostgresMessageStore(postgres_url, schema=schema))
        return builder.transport(AmqpTransport(rabbitmq.url)).opentelemetry(**sdk.providers)

    async def index(event: Placed, attempt: Attempt) -> None:
        await flaky(event, attempt)
        heard.set()

    shop = application("shop").handler(place).publish(Placed).durably_to(f"amqp://exchange/{name}")
    shop = shop.publish(Price).to(f"amqp://queue/{name}").build()
    search = application("search").handler(index).handler(price).listen(f"amqp://queue/{name}")
    api = FastAPI()

    @api.post("/orders")
    async def post() -> int:
        with sdk.span("POST /orders", kind=SpanKind.SERVER):
            return await shop.bus.invoke(Price()) + await shop.bus.invoke(Place())

    client = httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://shop")
    async with search.build(), shop, client:
        assert (await client.post("/orders")).json() == 3
        await asyncio.wait_for(heard.wait(), 30)
    assert sdk.tree() == [
        "POST /orders",
        "  invoke price",
        "    invoke price",
        "  invoke place",
        "    create placed",
        f"      send {name}:placed",
        "      process placed",
        "      process placed",
    ]
    assert [span.kind for span in sdk.spans("invoke price")] == [SpanKind.CLIENT, SpanKind.SERVER]
    assert sdk.spans("send")[0].attributes["messaging.system"] == "rabbitmq"
    assert sdk.spans("process")[0].attributes["ferrite.origin"] == f"amqp://queue/{name}"


def test_a_host_without_it_imports_none_of_it_and_a_missing_extra_is_named():
    script = """
import sys
sys.modules["opentelemetry"] = None
from ferrite import Ferrite
Ferrite.builder().build()
Ferrite.builder().opentelemetry().build()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stderr.endswith("<string>:6\nFix: pip install 'ferrite-bus[otel]'\n")
