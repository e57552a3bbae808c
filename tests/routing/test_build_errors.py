from dataclasses import dataclass

import pytest

from ferrite import Command, Ferrite, HostStateError, Send, StreamQuery, WiringError
from ferrite.admin.schema import Schema
from ferrite.sqlite import SqliteMessageStore
from ferrite.testing import InMemoryBroker

from .kit import Charge, Placed, Ship

QUEUE = "amqp://queue/orders"


@dataclass(frozen=True)
class Unnamed(Command):
    pass


@dataclass(frozen=True)
class Rows(StreamQuery[int], name="rows.v1"):
    pass


def builder():
    return Ferrite.builder().transport(InMemoryBroker().transport())


def stored():
    return builder().message_store(SqliteMessageStore(":memory:"))


def unfinished():
    unfinished = builder()
    unfinished.publish(Ship)
    return unfinished


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: Ferrite.builder().publish(Ship).to(QUEUE), ".transport(AmqpTransport(url))"),
        (lambda: Ferrite.builder().listen(QUEUE), ".transport(AmqpTransport(url))"),
        (lambda: builder().listen("queue://orders"), "add .message_store(...)"),
        (lambda: builder().publish(Ship).to("orders"), "write amqp://exchange/NAME"),
        (lambda: builder().publish(Ship).to("amqp://u:secret@host/"), "goes to AmqpTransport"),
        (lambda: builder().publish(Ship).to("amqp://queue/é"), "ASCII letters"),
        (lambda: builder().publish(Ship).durably_to(QUEUE), "durably_to() needs a message store"),
        (lambda: builder().publish(Unnamed).to(QUEUE), "Unnamed has no wire name"),
        (lambda: builder().publish(Rows).to(QUEUE), "cannot be routed"),
        (lambda: builder().publish(Ship).to(QUEUE).publish(Ship).to(f"{QUEUE}2"), "has 2 routes"),
        (unfinished, "The route of Ship leads nowhere"),
        (lambda: builder().listen("amqp://exchange/orders"), 'bind="orders"'),
        (lambda: builder().listen("amqp://orders"), "write amqp://queue/NAME."),
        (lambda: builder().listen(QUEUE).listen(QUEUE), "two listeners"),
        (lambda: builder().listen(QUEUE, default_type=Placed), "has no handler"),
        (lambda: stored().listen("queue://orders", bind="events"), "has no exchanges"),
    ],
)
def test_a_mistake_is_reported_with_its_place_and_fix(make, text):
    with pytest.raises(WiringError) as raised:
        make().build()
    assert text in str(raised.value)
    assert "test_build_errors.py:" in str(raised.value) and "secret" not in str(raised.value)


async def test_a_route_is_a_destination_and_needs_a_started_host():
    async def placed(event: Placed) -> Send[Ship]:
        return Send(Ship(event.number))

    host = builder().handler(placed).require(Charge).publish(Ship, Charge).to(QUEUE).build()
    with pytest.raises(HostStateError, match="must be started"):
        await host.bus.send(Ship(1))


async def test_a_remote_invoke_refuses_a_transaction_that_it_could_not_join():
    async with stored().publish(Charge).to(QUEUE).build() as host:
        with pytest.raises(WiringError, match="another application"):
            await host.bus.invoke(Charge(1), transaction=object())


async def test_migrating_ahead_makes_the_schema_of_database_queues_too(tmp_path):
    store = SqliteMessageStore(tmp_path / "app.db", migrate=False)
    host = Ferrite.builder().message_store(store).publish(Ship).to("queue://orders").build()
    await Schema(host).migrate()
    async with host:
        await host.bus.send(Ship(1))
        await host.bus.wait_until_settled()
