import asyncio
import random
from collections import defaultdict

import pytest

from ferrite import Envelope, Retry
from ferrite.testing import ManualClock

from .kit import ONCE, Boom, Do, Done, Inner, recorder, turns, wire


@pytest.mark.parametrize("seed", range(20))
async def test_one_key_runs_one_at_a_time_and_in_order(seed):
    """Whatever the handlers, priorities, limits, pauses, retries and replays."""
    chance = random.Random(seed)
    sent, handled, running, overlaps = defaultdict(list), defaultdict(list), set(), []

    async def work(envelope):
        if envelope.key in running:
            overlaps.append(envelope.key)
        running.add(envelope.key)
        await turns(chance.randrange(3))
        running.discard(envelope.key)
        if chance.random() < 0.3:
            raise Boom
        handled[envelope.key].append(envelope.message.n)

    async def do(command: Do, envelope: Envelope) -> None:
        await work(envelope)

    async def inner(command: Inner, envelope: Envelope) -> None:
        await work(envelope)

    queue = chance.choice(["default", "named"])
    builder = wire(do, inner, queue=queue, retry=Retry(2, wait=chance.choice([0, 0.0001])))
    async with builder.queue(queue, concurrency=chance.randint(1, 5)).build() as host:
        for n in range(60):
            key, kind = chance.choice("abcd"), chance.choice([Do, Inner])
            await host.bus.send(kind(n), key=key, priority=chance.randint(-2, 2))
            sent[key].append(n)
            await turns(chance.randrange(2))
        await host.bus.wait_until_settled()
        while await host.dead_letters.replay_all():
            await host.bus.wait_until_settled()
    assert (handled, overlaps) == (sent, [])


async def test_different_keys_run_together():
    together = asyncio.Barrier(2)

    async def do(command: Do) -> None:
        await together.wait()

    async with wire(do).build() as host:
        await host.bus.send(Do(), key=1)
        await host.bus.send(Do(), key=2)
        await host.bus.wait_until_settled(5)
    assert await host.dead_letters.list() == []


@pytest.mark.parametrize("holds", [True, False])
async def test_a_dead_letter_holds_its_key_unless_the_queue_opts_out(holds):
    heard = []

    async def do(command: Do) -> None:
        raise Boom

    builder = wire(do, recorder(heard), retry=ONCE).queue("default", dead_letters_hold_keys=holds)
    async with builder.build() as host:
        await host.bus.send(Do(), key="k")
        await host.bus.publish(Done(1), key="k")
        await host.bus.wait_until_settled()
        assert heard == ([] if holds else [1])
        await host.dead_letters.discard_all()
    assert heard == [1]


async def test_a_delayed_message_joins_its_key_when_due():
    heard, clock = [], ManualClock()
    async with wire(recorder(heard)).clock(clock).build() as host:
        await host.bus.publish(Done(2), key="k", delay=1)
        await host.bus.publish(Done(1), key="k")
        await clock.advance(1)
        await host.bus.publish(Done(3), key="k")
    assert heard == [1, 2, 3]
