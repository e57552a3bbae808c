"""What every transport must do, between applications that have stores."""

import asyncio
import random
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import pytest

from ferrite import (
    Bus,
    Command,
    EncodingError,
    Envelope,
    Headers,
    Publish,
    RateLimit,
    RemoteError,
    RemoteTimeoutError,
    Retry,
)

from .conftest import Memory
from .kit import Charge, GetQuote, Heard, Placed, Quote, Ship, until


def shop(wire, *types, **options):
    return wire.app("shop").publish(*types).durably_to(wire.uri, **options).build()


def warehouse(wire, *handlers, **options):
    builder = wire.app("warehouse").listen(wire.uri, **options)
    for handler in handlers:
        builder.handler(handler)
    return builder.build()


async def test_a_cascade_arrives_equal_with_its_lineage(wire):
    heard, causes = Heard(), []

    async def ship(command: Ship, envelope: Envelope) -> Publish[Placed]:
        causes.append(envelope.id)
        return Publish(Placed(7, "naïve \x00"), key="k", priority=3, id="order 7")

    sender = wire.app("shop").handler(ship).publish(Placed).durably_to(wire.uri).build()
    async with warehouse(wire, heard.placed) as receiver, sender:
        await sender.bus.invoke(Ship(7), headers={"tenant": "é"}, correlation_id="request-1")
        await heard.reaches(1)
        assert (await sender.health()).checks[wire.uri].ok
        assert (await receiver.health()).checks[f"listener on {wire.uri}"].ok
    [got] = heard
    assert got.message == Placed(7, "naïve \x00")
    assert (got.id, got.correlation_id, got.causation_id) == ("order 7", "request-1", causes[0])
    assert (dict(got.headers), got.key, got.options.priority) == ({"tenant": "é"}, "k", 3)
    assert got.origin == wire.uri


async def test_a_cancelled_message_can_be_routed_again_under_its_id(wire):
    @dataclass
    class Remind(Command, name="remind.v2", aliases=["remind.v1"]):
        number: int

    heard = Heard()

    async def remind(command: Remind, envelope: Envelope) -> None:
        heard.append(envelope)

    async with warehouse(wire, remind), shop(wire, Remind) as one, shop(wire, Remind) as other:
        await one.bus.send(Remind(1), id="same", delay=3600)
        assert await other.scheduled.cancel("same")
        await one.bus.send(Remind(2), id="same")
        assert await heard.reaches(1) == [2]


async def test_messages_wait_for_a_listener_that_starts_later(wire):
    heard = Heard()
    async with shop(wire, Ship) as sender:
        for number in range(30):
            await sender.bus.send(Ship(number))
        await sender.bus.wait_until_settled()
    async with warehouse(wire, heard.ship):
        assert sorted(await heard.reaches(30)) == list(range(30))


async def test_a_repeated_id_is_handled_once(wire):
    heard = Heard()
    async with warehouse(wire, heard.ship) as receiver:
        for name in ("first", "second"):  # Two senders, so that no outbox drops the repeat.
            async with wire.app(name).publish(Ship).to(wire.uri).build() as sender:
                await sender.bus.send(Ship(1), id="once", key="k")
                if name == "second":
                    await sender.bus.send(Ship(2), key="k")
                await sender.bus.wait_until_settled()
        await until(lambda: 2 in heard.numbers)
        await receiver.bus.wait_until_settled()
    assert heard.numbers == [1, 2]


async def test_a_host_that_hears_its_own_event_back_handles_it_once(wire):
    heard = Heard()
    builder = wire.app("shop").handler(heard.placed).handler(heard.ship).listen(wire.uri)
    async with builder.publish(Placed, Ship).durably_to(wire.uri).build() as host:
        await host.bus.publish(Placed(1), key="k")
        await host.bus.send(Ship(2), key="k")
        await until(lambda: 2 in heard.numbers)
    assert [(each.message, each.origin) for each in heard] == [
        (Placed(1), "local"),
        (Ship(2), wire.uri),
    ]


async def test_keys_keep_their_order_among_hosts_that_come_and_go(wire):
    lines, chance = defaultdict(list), random.Random(1)

    async def ship(command: Ship, envelope: Envelope) -> None:
        await asyncio.sleep(chance.random() / 500)
        lines[envelope.key].append(command.number)

    first, second = warehouse(wire, ship), warehouse(wire, ship)
    async with first, second, shop(wire, Ship) as left, shop(wire, Ship) as right:

        async def send(key):
            for number in range(12):
                await chance.choice([left, right]).bus.send(Ship(number), key=key)

        sending = asyncio.gather(*map(send, "abcde"))
        await until(lambda: sum(map(len, lines.values())) > 10)
        await first.stop()
        await sending
        await until(lambda: sum(map(len, lines.values())) >= 60)
    assert lines == {key: list(range(12)) for key in "abcde"}


async def test_an_arrival_fans_out_to_a_subscriber_of_another_replica(wire):
    heard = Heard()
    other = wire.app("warehouse").handler(heard.placed).build()
    async with other, warehouse(wire, heard.ship), shop(wire, Placed) as sender:
        await sender.bus.publish(Placed(1))
        assert await heard.reaches(1) == [1]


async def test_an_unknown_type_is_one_dead_letter_that_a_newer_host_replays(wire):
    first, second = Heard(), Heard()
    async with warehouse(wire, first.ship) as old, shop(wire, Placed, Ship) as sender:
        await sender.bus.publish(Placed(1))
        await sender.bus.send(Ship(2))
        [letter] = await until(old.dead_letters.list)
        await first.reaches(1)
    assert (letter.message_type, letter.destination) == ("order.placed.v2", wire.uri)
    assert (letter.error_type, letter.body) == ("NoHandlerError", b'{"number":1,"note":""}')
    builder = wire.app("warehouse").listen(wire.uri).handler(first.placed, name="first")
    async with builder.handler(second.placed, name="second").build() as new:
        await new.dead_letters.replay(letter.id)
        await new.bus.wait_until_settled()
        assert await new.dead_letters.list() == []
    assert (first.numbers, second.numbers) == ([2, 1], [1])


async def test_a_listener_stops_taking_while_its_inbox_is_far_behind(wire):
    gate, heard = asyncio.Event(), []

    async def ship(command: Ship) -> None:
        await gate.wait()
        heard.append(command.number)

    async def paused():
        health = await receiver.health()
        return f"inbox of {wire.uri}" in health.checks and health

    receiver = warehouse(wire, ship, prefetch=4, max_backlog=10)
    async with receiver, shop(wire, Ship) as sender:
        for number in range(40):
            await sender.bus.send(Ship(number))
        await sender.bus.wait_until_settled()
        await until(paused)
        assert (await receiver.health()).backlog == 10
        gate.set()
        await until(lambda: len(heard) == 40)


async def test_messages_that_wait_for_a_limit_count_as_backlog(wire):
    async def ship(command: Ship) -> None: ...

    builder = wire.app("warehouse").handler(ship, limit=RateLimit(1, per=3600))
    receiver = builder.listen(wire.uri, max_backlog=3).build()

    async def backlog_when_paused():
        health = await receiver.health()
        return f"inbox of {wire.uri}" in health.checks and health.backlog

    async with receiver, shop(wire, Ship) as sender:
        for number in range(12):
            await sender.bus.send(Ship(number))
        await sender.bus.wait_until_settled()
        await asyncio.sleep(0.7)  # Time for a few counts, once the first have joined the line.
        assert await until(backlog_when_paused, 5) <= 3


async def test_a_line_behind_a_dead_letter_does_not_stop_the_listener(wire):
    heard = []

    async def ship(command: Ship) -> None:
        if command.number == 0:
            raise ValueError("no such order")
        heard.append(command.number)

    builder = wire.app("warehouse").handler(ship, retry=Retry(attempts=1))
    async with builder.listen(wire.uri, max_backlog=3).build(), shop(wire, Ship) as sender:
        for number in range(8):
            await sender.bus.send(Ship(number), key="stuck")
        await sender.bus.wait_until_settled()
        await sender.bus.send(Ship(99))
        assert await until(lambda: heard) == [99]


async def test_a_handler_on_a_queue_in_memory_gets_arrivals_too(wire):
    stored, in_memory = Heard(), Heard()
    builder = wire.app("warehouse").queue("cache", durable=False).handler(stored.placed)
    builder.handler(in_memory.placed, name="cache", queue="cache").listen(wire.uri)
    async with builder.build(), shop(wire, Placed) as sender:
        await sender.bus.publish(Placed(1))
        assert await stored.reaches(1) == await in_memory.reaches(1) == [1]


@pytest.mark.parametrize("headers", [{"n" * 129: "v"}, {"CC": "x"}, {"big": "x" * 70_000}])
async def test_headers_that_cannot_cross_are_refused_before_the_outbox(headers, tmp_path):
    wire = Memory(tmp_path)
    async with shop(wire, Ship) as sender:
        with pytest.raises(EncodingError, match="header"):
            await sender.bus.send(Ship(1), headers=headers)
        assert (await sender.health()).backlog == 0


async def test_remote_invoke_gives_the_typed_reply_or_the_remote_error(wire):
    @dataclass(frozen=True)
    class Unheard(Command, name="unheard.v1"):
        pass

    async def quote(query: GetQuote, headers: Headers) -> Quote:
        if not query.sku:
            raise LookupError("no such sku")
        return Quote(Decimal("1.10"), (query.sku, headers["tenant"]))

    async def charge(command: Charge, bus: Bus) -> int:
        return int((await bus.invoke(GetQuote("nested"))).price * command.cents)

    builder = wire.app("shop").handler(charge).publish(GetQuote, Ship, Unheard).to(wire.uri)
    async with warehouse(wire, quote, Heard().ship) as receiver, builder.build() as caller:
        invoke, headers = caller.bus.invoke, {"tenant": "t"}
        quotes = await asyncio.gather(*(invoke(GetQuote(f"s{n}"), headers) for n in range(20)))
        assert quotes == [Quote(Decimal("1.10"), (f"s{n}", "t")) for n in range(20)]
        assert await invoke(Ship(1)) is None
        assert await invoke(Charge(100), headers) == 110
        with pytest.raises(RemoteError, match="LookupError: no such sku") as raised:
            await invoke(GetQuote(""))
        assert (raised.value.error_type, raised.value.error) == ("LookupError", "no such sku")
        with pytest.raises(RemoteError, match=r"NoHandlerError: No handler takes 'unheard\.v1'"):
            await invoke(Unheard())
        assert await receiver.dead_letters.list() == []


async def test_a_request_that_timed_out_is_not_run_later(wire):
    heard = Heard()
    async with shop(wire, Ship, timeout=0.3) as caller:
        with pytest.raises(RemoteTimeoutError, match=r"did not reply to Ship within 0\.3 s"):
            await caller.bus.invoke(Ship(1))
        await caller.bus.send(Ship(2))
        async with warehouse(wire, heard.ship):
            await heard.reaches(1)
    assert heard.numbers == [2]
