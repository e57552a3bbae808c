import asyncio
import threading
import time
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

import pytest

from ferrite import Bus, Publish
from ferrite.testing import ManualClock

from .kit import ONCE, Boom, Do, Done, Inner, forever, recorder, turns, wire

tenant = ContextVar("tenant", default=None)


def gated(gate, started):
    async def wait(event: Done) -> None:
        started.append(event.n)
        await gate.wait()

    return wait


@pytest.mark.parametrize(("queue", "at_once"), [("default", 4), ("mail", 2)])
async def test_concurrency_is_per_handler_by_default_and_shared_in_a_named_queue(queue, at_once):
    gate, started = asyncio.Event(), []
    builder = wire(gated(gate, started), gated(gate, started), queue=queue)
    async with builder.queue(queue, concurrency=2).build() as host:
        for n in range(5):
            await host.bus.publish(Done(n))
        await turns()
        assert len(started) == at_once
        gate.set()
    assert len(started) == 10


async def test_a_slow_or_failing_subscriber_delays_no_other():
    gate, heard = asyncio.Event(), []

    async def fail(event: Done) -> None:
        raise Boom

    async with wire(gated(gate, []), fail, recorder(heard), retry=ONCE).build() as host:
        await host.bus.publish(Done(1))
        await turns()
        assert heard == [1]
        gate.set()


async def test_a_slow_plain_function_does_not_use_up_the_threads_of_another():
    gate = threading.Event()

    def slow(event: Done) -> None:
        gate.wait()

    def quick(command: Do) -> None: ...

    async with wire(slow, quick).build() as host:
        for _ in range(45):
            await host.bus.publish(Done())
        await turns()
        invoking = asyncio.create_task(host.bus.invoke(Do()))
        finished, _ = await asyncio.wait([invoking], timeout=5)
        gate.set()
    assert finished


async def test_each_delivery_starts_with_clean_context_variables():
    seen = []

    async def do(command: Do) -> Publish[Done]:
        tenant.set("handler")
        return Publish(Done(), Done())

    async def on_done(event: Done) -> None:
        seen.append(tenant.get())
        tenant.set("subscriber")

    async with wire(do, on_done, on_done).queue("default", concurrency=1).build() as host:
        await host.bus.invoke(Do())
        await host.bus.publish(Done(), delay=0.001)
        await host.bus.wait_until_settled()
        await asyncio.sleep(0.01)
    assert (seen, tenant.get()) == ([None] * 6, "handler")


@pytest.mark.parametrize("through_invoke", [False, True])
async def test_a_full_queue_makes_an_outside_publisher_wait(through_invoke):
    gate, started, returned = asyncio.Event(), [], []

    async def do(command: Do) -> Publish[Done]:
        return Publish(Done(command.n))

    async def produce():
        for n in range(6):
            await (host.bus.invoke(Do(n)) if through_invoke else host.bus.publish(Done(n)))
            returned.append(n)

    builder = wire(do, gated(gate, started)).queue("default", concurrency=1, capacity=2)
    async with builder.build() as host:
        producing = asyncio.create_task(produce())
        await turns()
        assert returned == [0, 1, 2]
        gate.set()
        await producing
    assert started == list(range(6))


async def test_a_cancelled_publisher_sends_nothing_and_passes_on_its_turn():
    gate, started = asyncio.Event(), []
    builder = wire(gated(gate, started)).queue("default", concurrency=1, capacity=1)
    async with builder.build() as host:
        publishers = [asyncio.create_task(host.bus.publish(Done(n))) for n in range(4)]
        await turns()
        publishers[2].cancel()
        gate.set()
        await asyncio.wait(publishers)
    assert started == [0, 1, 3]


async def test_a_cascade_into_its_own_full_queue_does_not_deadlock():
    heard = []

    async def split(event: Done, bus: Bus) -> Publish[Done]:
        heard.append(event.n)
        if event.n:
            await bus.publish(Done(event.n - 1))
            await host.bus.publish(Done(event.n - 1))
        return Publish(*[Done(0)] * bool(event.n))

    async with wire(split).queue("default", concurrency=1, capacity=1).build() as host:
        await host.bus.publish(Done(3))
        await host.bus.wait_until_settled(5)
    assert len(heard) == 22


async def test_higher_priority_goes_first_and_equals_keep_their_order():
    heard = []
    async with wire(recorder(heard)).queue("default", concurrency=1).build() as host:
        for n, priority in enumerate([0, -1, 5, 0, 9, 5]):
            await host.bus.publish(Done(n), priority=priority)
    assert heard == [4, 2, 5, 0, 3, 1]


async def test_a_delayed_message_is_parked_until_it_is_due():
    heard, clock = [], ManualClock()
    async with wire(recorder(heard)).clock(clock).build() as host:
        await host.bus.publish(Done(3), delay=timedelta(hours=2))
        await host.bus.publish(Done(2), at=clock.now() + timedelta(hours=1))
        await host.bus.publish(Done(1), at=clock.now() - timedelta(hours=1))
        for expected in [1], [1, 2], [1, 2, 3]:
            await host.bus.wait_until_settled()
            assert heard == expected
            await clock.advance(3600)


async def test_messages_that_are_due_together_keep_their_order():
    heard, at = [], datetime.now(UTC) + timedelta(seconds=0.05)
    async with wire(recorder(heard)).build() as host:
        for n in range(100):
            await host.bus.publish(Done(n), at=at, key="k")
        while len(heard) < 100:
            await asyncio.sleep(0.01)
    assert heard == list(range(100))


async def test_an_expired_message_is_a_dead_letter_that_holds_no_key():
    heard, clock = [], ManualClock()
    async with wire(recorder(heard)).clock(clock).build() as host:
        await host.bus.publish(Done(1), delay=10, expires_in=5, key="k")
        await host.bus.publish(Done(2), delay=10, expires_in=50, key="k")
        await clock.advance(10)
    [letter] = await host.dead_letters.list()
    assert (heard, letter.message, letter.error_type) == ([2], Done(1), "MessageExpiredError")


async def test_the_timeout_of_settling_names_what_is_pending():
    async def stuck(command: Inner) -> None:
        await forever()

    host = wire(stuck).queue("default", concurrency=1).build()
    for _ in range(3):
        await host.bus.send(Inner())
    with pytest.raises(TimeoutError, match=r"2 x Inner for .*stuck \(queued\); 1 x .*\(running\)"):
        await host.bus.wait_until_settled(0.01)
    await host.stop(0)


async def test_an_overdue_message_is_not_overtaken_while_the_loop_is_busy():
    heard = []
    async with wire(recorder(heard)).build() as host:
        await host.bus.publish(Done(1), delay=0.01, key="k")
        time.sleep(0.02)
        await host.bus.publish(Done(2), key="k")
        while len(heard) < 2:
            await asyncio.sleep(0.01)
    assert heard == [1, 2]
