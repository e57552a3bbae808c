"""Exchanges, other systems' messages, and hosts with no store: on AMQP and in memory alike."""

import asyncio
import time
from dataclasses import dataclass

import pytest

from ferrite import CircuitBreaker, Event, Publish, Retry, Saga, Send, UnroutableError, WiringError
from ferrite.dispatch.retry import next_delay
from ferrite.routing.relay import AWAIT_A_QUEUE
from ferrite.testing import ManualClock

from .conftest import Memory
from .kit import Charge, Heard, Placed, Ship, until


@dataclass(frozen=True)
class Audited(Event):
    pass


@dataclass(frozen=True)
class LoggedIn(Audited, name="logged.in.v1"):
    user: str


async def test_an_exchange_gives_a_queue_only_the_types_that_it_handles(broker):
    heard, local = [], Heard()

    async def audit(event: Audited) -> None:
        heard.append(event)

    receiver = broker.app("audit").handler(audit).listen(broker.uri).build()
    builder = broker.app("shop").handler(local.placed).publish(Audited).to(broker.exchange)
    async with (
        receiver,
        builder.publish(Placed).to(broker.exchange, mandatory=False).build() as shop,
    ):
        await shop.bus.publish(Placed(1))
        await shop.bus.wait_until_settled()
        await shop.bus.publish(LoggedIn("ada"))
        assert await until(lambda: heard) == [LoggedIn("ada")]
        assert await shop.dead_letters.list() == await receiver.dead_letters.list() == []
    assert local.numbers == [1]


async def test_messages_wait_in_order_for_a_listener_that_is_deployed_later(broker):
    heard, clock = Heard(), ManualClock()
    builder = broker.app("shop").clock(clock).retry(Retry(attempts=2))
    async with builder.publish(Placed).durably_to(broker.exchange).build() as shop:
        for number in range(3):
            await shop.bus.publish(Placed(number), key="k")
        for _ in range(12):
            await shop.bus.wait_until_settled(10)
            await clock.advance(5)
        assert await shop.dead_letters.list() == []
        async with broker.storeless().handler(heard.placed).listen(broker.uri).build():
            await shop.bus.wait_until_settled(10)
            await clock.advance(15)
            assert await heard.reaches(3) == [0, 1, 2]


async def test_a_hosts_rule_that_names_the_error_replaces_the_wait_for_a_queue(broker):
    builder = broker.app("shop").clock(ManualClock()).retry(Retry(1, on=UnroutableError))
    async with builder.publish(Placed).durably_to(broker.exchange).build() as shop:
        await shop.bus.publish(Placed(1))
        await shop.bus.wait_until_settled(10)
        assert len(await shop.dead_letters.list()) == 1


def test_a_message_waits_about_a_day_for_a_queue():
    delays = [next_delay([AWAIT_A_QUEUE], UnroutableError(), n) for n in range(1, 1000)]
    assert round(sum(filter(None, delays)) / 3600) == 24


async def test_a_breaker_on_a_routes_queue_holds_its_messages_with_no_attempt_used(broker):
    heard, clock = Heard(), ManualClock()
    builder = broker.app("shop").clock(clock)
    builder.queue(broker.exchange, concurrency=1, breaker=CircuitBreaker(minimum=2, pause=30))
    builder.publish(Placed).durably_to(broker.exchange, retry=Retry(2, wait=1))

    async def after(seconds):
        await clock.advance(seconds)
        await shop.bus.wait_until_settled(10)
        return (await shop.health()).checks[f"circuit breaker of queue {broker.exchange}"].detail

    async with builder.build() as shop:
        for number in range(5):
            await shop.bus.publish(Placed(number))
        assert [await after(seconds) for seconds in (0, 30, 30, 30)] == ["open"] * 4
        async with broker.storeless().handler(heard.placed).listen(broker.uri).build():
            assert await after(30) == "closed"
            await after(3600)
            assert sorted(await heard.reaches(5)) == [0, 1, 2, 3, 4]
        assert await shop.dead_letters.list() == []


async def test_an_unroutable_message_is_retried_then_dead_and_can_be_replayed(broker):
    heard, route = Heard(), broker.app("shop").publish(Placed)
    async with route.durably_to(broker.exchange, retry=Retry(3, wait=0.01)).build() as shop:
        await shop.bus.publish(Placed(1))
        [letter] = await until(shop.dead_letters.list)
        assert (letter.error_type, letter.attempts) == ("UnroutableError", 3)
        assert (letter.destination, letter.message) == (broker.exchange, Placed(1))
        async with broker.storeless().handler(heard.placed).listen(broker.uri).build():
            await shop.dead_letters.replay(letter.id)
            assert await heard.reaches(1) == [1]


async def test_bare_json_is_handled_as_the_default_type(broker):
    heard = Heard()
    builder = broker.app("shop").handler(heard.placed).handler(heard.ship)
    async with builder.listen(broker.uri, default_type=Ship).build():
        await broker.put(b'{"number": 1}')
        await broker.put(b'{"number": 1}')
        await broker.put(b'{"number": 2}', type="order.placed.v1", message_id="legacy #17\x00")
        await heard.reaches(3)
    by_number = sorted(heard, key=lambda each: each.message.number)
    assert [each.message for each in by_number] == [Ship(1), Ship(1), Placed(2)]
    assert by_number[2].id == "legacy #17\\x00"


async def test_odd_headers_from_another_system_stop_nothing(broker):
    heard = Heard()
    headers = {"ferrite-key": "k" * 9000, "ferrite-priority": "1e99", "ferrite-expires-at": "nan"}
    async with broker.app("shop").handler(heard.ship).listen(broker.uri).build():
        await broker.put(b'{"number": 1}', type="order.ship.v1", headers=headers)
        assert await heard.reaches(1) == [1]


@pytest.mark.parametrize("subscribers", [1, 2])
async def test_an_undecodable_body_is_one_dead_letter(broker, subscribers):
    heard, builder = Heard(), broker.app("shop").listen(broker.uri)
    for number in range(subscribers):
        builder.handler(heard.placed, name=f"subscriber-{number}")
    async with builder.build() as host:
        await broker.put(b"\xff not json", type="order.placed.v2")
        await broker.put(b'{"number": 1}', type="order.placed.v2")
        await heard.reaches(subscribers)
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
    assert (letter.error_type, letter.body) == ("EncodingError", b"\xff not json")


async def test_an_undecodable_body_holds_its_key_for_every_subscriber(broker):
    first, second = Heard(), Heard()
    builder = broker.app("shop").listen(broker.uri).handler(first.placed, name="first")
    async with builder.handler(second.placed, name="second").build() as host:
        for body, key in [(b"{}", "k"), (b'{"number": 1}', "k"), (b'{"number": 2}', "other")]:
            await broker.put(body, type="order.placed.v2", headers={"ferrite-key": key})
        await first.reaches(1)
        for _ in (first, second):
            await host.bus.wait_until_settled()
            assert first.numbers == second.numbers == [2]
            [letter] = await host.dead_letters.list()
            await host.dead_letters.discard(letter.id)
        await host.bus.wait_until_settled()
    assert first.numbers == second.numbers == [2, 1]


async def test_a_repeated_request_has_its_effect_once(broker):
    charges = []

    async def charge(command: Charge) -> int:
        charges.append(command.cents)
        return command.cents

    builder = broker.app("bank").handler(charge).listen(broker.uri, prefetch=1)
    async with builder.build():
        for id, cents in [("a", 5), ("a", 5), ("b", 7)]:
            body = b'{"cents": %d}' % cents
            await broker.put(body, type="charge.v1", message_id=id, reply_to="nobody")
        await until(lambda: 7 in charges)
    assert charges == [5, 7]


async def test_with_no_store_a_sender_learns_at_once_that_nobody_listens(broker):
    async with broker.storeless().publish(Placed).to(broker.exchange).build() as host:
        with pytest.raises(UnroutableError, match="mandatory=False"):
            await host.bus.publish(Placed(1))
        with pytest.raises(WiringError, match="delaying it needs a message store"):
            await host.bus.publish(Placed(1), delay=60)


async def test_with_no_store_keys_keep_their_order_through_retries(broker):
    heard, failed = [], set()

    async def fan_out(command: Ship) -> Publish[Placed]:
        return Publish(*map(Placed, range(command.number)), key="k")

    async def placed(event: Placed) -> None:
        if event.number % 5 == 0 and event.number not in failed:
            failed.add(event.number)
            raise ConnectionError
        heard.append(event.number)

    receiver = broker.storeless().handler(placed, retry=Retry(wait=0.01)).listen(broker.uri)
    sender = broker.storeless().handler(fan_out).publish(Placed).to(broker.uri).build()
    async with receiver.build(), sender:
        await sender.bus.invoke(Ship(20))
        await until(lambda: len(heard) == 20)
    assert heard == list(range(20))


async def test_with_no_store_a_routed_command_runs_only_where_it_arrives(broker):
    heard = Heard()
    builder = broker.storeless().handler(heard.ship).publish(Ship).to(broker.uri)
    async with builder.listen(broker.uri).build() as host:
        await host.bus.send(Ship(1))
        await heard.reaches(1)
        await host.bus.invoke(Ship(2))
    assert [each.origin for each in heard] == [broker.uri, "local"]


async def test_with_no_store_unfinished_work_goes_back_to_the_broker(broker):
    began, heard = asyncio.Event(), Heard()

    async def hang(command: Ship) -> None:
        if command.number == 1:
            began.set()
            await asyncio.Event().wait()
        heard.append(command)

    async with broker.storeless().handler(hang).listen(broker.uri).build() as host:
        for number in (1, 2):
            await broker.put(b'{"number": %d}' % number, type="order.ship.v1")
        await until(lambda: heard and began.is_set())
        await host.stop(timeout=0.05)
        assert await host.dead_letters.list() == []
    heard.clear()
    async with broker.storeless().handler(heard.ship).listen(broker.uri).build():
        await broker.put(b'{"number": 3}', type="order.ship.v1")
        await until(lambda: 3 in heard.numbers)
    assert heard.numbers == [1, 3]


async def test_with_no_store_a_dead_letter_goes_to_a_queue_and_back_to_its_subscriber(broker):
    heard, calls = Heard(), []

    async def fragile(event: Placed) -> None:
        calls.append(event)
        if len(calls) <= 2:
            raise ValueError("out of stock")

    builder = broker.storeless().handler(heard.placed).handler(fragile, name="fragile")
    async with builder.retry(Retry(2, wait=0)).listen(broker.uri).build():
        await broker.put(b'{"number": 1}', type="order.placed.v2", message_id="m")
        dead = await until(broker.dead)
        assert (dead.body, dead.type, dead.message_id) == (b'{"number": 1}', "order.placed.v2", "m")
        cause = ("error-type", "error", "failed-handler", "attempts")
        found = [dead.headers[f"ferrite-{name}"] for name in cause]
        assert found == ["ValueError", "out of stock", "fragile", "2"]
        await broker.put(dead.body, type=dead.type, headers=dead.headers)
        await until(lambda: len(calls) == 3)
    assert heard.numbers == [1]


@pytest.mark.parametrize(
    ("properties", "error"),
    [
        ({"type": "order.ship.v1"}, "EncodingError"),
        ({"type": "unheard.v1"}, "NoHandlerError"),
        ({}, "NoHandlerError"),
    ],
)
async def test_with_no_store_what_cannot_be_read_goes_to_the_dead_queue(broker, properties, error):
    async with broker.storeless().handler(Heard().ship).listen(broker.uri).build():
        await broker.put(b"[]", **properties)
        dead = await until(broker.dead)
    assert (dead.body, dead.headers["ferrite-error-type"]) == (b"[]", error)


async def test_an_expired_arrival_is_a_dead_letter(broker):
    heard, headers = Heard(), {"ferrite-expires-at": str(time.time() - 5)}
    async with broker.storeless().handler(heard.ship).listen(broker.uri).build():
        await broker.put(b'{"number": 1}', type="order.ship.v1", headers=headers)
        dead = await until(broker.dead)
    assert (dead.headers["ferrite-error-type"], heard) == ("MessageExpiredError", [])


async def test_with_no_store_a_host_handles_its_own_event_once(broker):
    heard = Heard()
    builder = broker.storeless().handler(heard.placed).handler(heard.ship).listen(broker.uri)
    async with builder.publish(Placed, Ship).to(broker.exchange).build() as host:
        await host.bus.publish(Placed(1), key="k")
        await host.bus.send(Ship(2), key="k")
        await until(lambda: 2 in heard.numbers)
    assert heard.numbers == [1, 2]


async def test_a_test_can_wait_until_several_applications_have_settled(tmp_path):
    heard, wire = Heard(), Memory(tmp_path)

    async def placed(event: Placed) -> Send[Ship]:
        return Send(Ship(event.number))

    shop = wire.app("shop").handler(heard.ship).listen("amqp://queue/shop").publish(Placed)
    warehouse = wire.storeless().handler(placed).listen(wire.uri).publish(Ship)
    async with shop.to(wire.uri).build() as one, warehouse.to("amqp://queue/shop").build() as two:
        await one.bus.publish(Placed(1))
        await wire.broker.wait_until_settled(one, two)
        assert heard.numbers == [1]
    assert [packet.type for _, packet in wire.broker.sent] == ["order.placed.v2", "order.ship.v1"]


@dataclass
class Parcel:
    seen: int = 0


async def test_arrivals_reach_a_saga(broker):
    totals = []

    async def count(event: Placed, saga: Saga[Parcel]) -> None:
        saga.state.seen += 1
        totals.append(saga.state.seen)

    builder = broker.app("shop").saga(Parcel, name="parcel.v1", key="number", started_by=[Placed])
    async with builder.handler(count).listen(broker.uri).build():
        for _ in range(2):
            await broker.put(b'{"number": 1}', type="order.placed.v2")
        await until(lambda: 2 in totals)
