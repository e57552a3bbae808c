"""Deliveries with one key run one at a time and in order, on any host."""

import asyncio

import pytest

from ferrite import Attempt, Retry
from ferrite.testing import ManualClock
from tests.durability.kit import ONCE, Outer, Written, listener


async def test_keys_keep_their_order_across_hosts_handlers_and_retries(database):
    heard, running = [], set()

    async def hear(message: Written, attempt: Attempt) -> None:
        if message.text.endswith("3") and attempt == 1:
            raise ValueError
        assert message.text[0] not in running
        running.add(message.text[0])
        await asyncio.sleep(0.001)
        running.remove(message.text[0])
        heard.append(message.text)

    async def obey(message: Outer, attempt: Attempt) -> None:
        await hear(message, attempt)

    def host():
        rules = Retry(wait=0.01, on=ValueError), ONCE
        return database.builder().retry(*rules).handler(hear).handler(obey).build()

    async with host() as one, host() as other:
        for n in range(60):
            bus, text = (one, other)[n % 2].bus, f"{n % 3} {n:02}"
            call, message = (bus.send, Outer(text)) if n % 5 else (bus.publish, Written(text))
            await call(message, key=n % 3, priority=n)
        await one.bus.wait_until_settled(20)
    assert len(heard) == 60
    assert sorted(heard, key=lambda each: each[0]) == sorted(heard)


@pytest.mark.parametrize(("mend", "expected"), [("replay_all", "xab"), ("discard_all", "xb")])
async def test_a_dead_letter_holds_its_key_until_it_is_dealt_with(database, mend, expected):
    heard, broken = [], {"a"}
    async with database.builder().handler(listener(heard, broken), retry=ONCE).build() as host:
        for text, key in ("a1", "b1", "x2"):
            await host.bus.publish(Written(text), key=key)
        await host.bus.wait_until_settled()
        assert heard == ["x"]
        broken.clear()
        await getattr(host.dead_letters, mend)()
        await host.bus.wait_until_settled()
    assert "".join(heard) == expected


async def test_a_queue_can_let_the_key_go(database):
    heard, broken = [], {"a"}
    builder = database.builder().queue("default", dead_letters_hold_keys=False)
    async with builder.handler(listener(heard, broken), retry=ONCE).build() as host:
        for text in "ab":
            await host.bus.publish(Written(text), key="k")
        await host.bus.wait_until_settled()
        broken.clear()
        await host.dead_letters.replay_all()
        await host.bus.wait_until_settled()
    assert heard == ["b", "a"]


async def test_a_delayed_message_joins_its_line_when_due(database):
    heard, clock = [], ManualClock()
    async with database.builder().clock(clock).handler(listener(heard)).build() as host:
        await host.bus.publish(Written("expired"), key="k", delay=30, expires_in=10)
        await host.bus.publish(Written("b"), key="k", delay=60)
        await host.bus.publish(Written("a"), key="k")
        await host.bus.wait_until_settled()
        await clock.advance(61)
        await host.bus.publish(Written("c"), key="k")
        await host.bus.wait_until_settled()
    assert heard == ["a", "b", "c"]
