import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from ferrite import Publish, Send
from ferrite.testing import ManualClock, track

from .kit import ONCE, Boom, Do, Done, Inner, recorder, wire


async def fail(event: Done) -> None:
    raise Boom(event.n)


async def test_track_waits_for_the_whole_cascade_and_lists_it():
    async def do(command: Do) -> Send[Inner]:
        return Send(Inner())

    async def inner(command: Inner):
        await asyncio.sleep(0.001)
        return Publish(Done(1)), Publish(Done(2), delay=60)

    async with wire(do, inner).build() as host:
        for _ in range(2):
            async with track(host) as seen:
                await host.bus.invoke(Do())
            assert (seen.sent, seen.published, seen.scheduled) == ([Inner()], [Done(1)], [Done(2)])


async def test_track_raises_background_failures():
    host = wire(fail, retry=ONCE).build()
    with pytest.raises(Boom) as caught:
        async with track(host):
            await host.bus.publish(Done())
    assert caught.value.__notes__ == ["In the background, fail failed on Done."]
    with pytest.RaisesGroup(Boom, Boom):
        async with track(host):
            await host.bus.publish(Done(1))
            await host.bus.publish(Done(2))


async def test_track_can_list_failures_instead():
    host = wire(fail, retry=ONCE).build()
    async with track(host, raise_failures=False) as seen:
        await host.bus.publish(Done(1))
    assert [letter.message for letter in seen.dead_letters] == [Done(1)]


async def test_a_manual_clock_is_exact():
    heard, start = [], datetime(2030, 1, 1, tzinfo=UTC)
    clock = ManualClock(start)
    host = wire(recorder(heard)).clock(clock).build()
    for n in range(30):
        await host.bus.publish(Done(n), delay=0.1)
        await clock.advance(0.1)
        await host.bus.wait_until_settled()
        assert len(heard) == n + 1
    assert clock.now() == start + timedelta(seconds=3)


def test_a_manual_clock_refuses_a_naive_start():
    with pytest.raises(ValueError, match="naive"):
        ManualClock(datetime(2030, 1, 1))
