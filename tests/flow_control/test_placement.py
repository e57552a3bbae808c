import pytest

from ferrite import Ferrite, WiringError
from ferrite.testing import ManualClock

from .kit import Job, Other, recorder, started, until


async def test_only_a_host_with_every_capability_claims(database):
    def app(done):
        builder = database.builder(poll_interval=60).handler(recorder(done, Other))
        return builder.handler(recorder(done), requires=["gpu", "eu"])

    partly, fully = [], []
    async with started(app(partly), capabilities="gpu") as host:
        await host.bus.send(Job(1))
        await host.bus.send(Other(0))
        await until(lambda: partly)
        with pytest.raises(TimeoutError, match=r"flow\.job"):
            await host.bus.wait_until_settled(timeout=0.2)
        async with started(app(fully), capabilities={"eu", "gpu", "ssd"}):
            for n in (2, 3):
                await host.bus.wait_until_settled(timeout=10)
                await host.bus.send(Job(n), key="k" if n == 3 else None)
            await host.bus.wait_until_settled(timeout=10)
    assert (partly, fully) == ([0], [1, 2, 3])


async def test_a_host_consumes_only_the_queues_that_it_starts_with(database):
    def app(done):
        builder = database.builder(poll_interval=60).queue("mail")
        return builder.handler(recorder(done), queue="mail").handler(recorder(done, Other))

    mail, rest = [], []
    async with started(app(mail), queues=["mail"]) as a, started(app(rest), queues="default") as b:
        for n, host in enumerate((a, b)):
            await host.bus.send(Job(n))
            await host.bus.send(Other(n + 10))
        await a.bus.wait_until_settled(timeout=10)
    assert (sorted(mail), sorted(rest)) == ([0, 1], [10, 11])

    await a.start()
    await a.bus.send(Other(12))
    await a.bus.wait_until_settled(timeout=10)
    await a.stop()
    assert mail[-1] == 12


async def test_routes_are_relayed_whatever_the_queues(database):
    done = []
    sender = database.builder().queue("mail").publish(Job).durably_to("queue://jobs")
    receiver = database.builder(schema="other").handler(recorder(done)).listen("queue://jobs")
    async with started(receiver), started(sender, queues="mail") as host:
        await host.bus.send(Job(1))
        await until(lambda: done == [1])


async def test_schedules_fire_whatever_the_queues(database):
    clock, done = ManualClock(), []
    builder = database.builder().clock(clock).queue("mail").handler(recorder(done), queue="mail")
    async with started(builder.schedule(60, lambda due: Job(1), name="j"), queues="mail") as host:
        await host.queues.pause("default")
        await clock.advance(60)
        await until(lambda: done == [1])


async def test_an_unknown_queue_stops_the_start(database):
    with pytest.raises(ValueError, match=r"'mial' is not a durable queue.*'default', 'mail'"):
        await database.builder().queue("mail").build().start(queues=["mial"])
    with pytest.raises(WiringError, match="needs a store"):
        await Ferrite.builder().build().start(queues=["default"])
