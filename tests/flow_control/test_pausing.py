import asyncio

import pytest

from ferrite import Ferrite, NotFoundError, WiringError

from .kit import Job, Other, recorder, replicas, started, until


def app(database, done, others=None):
    # So long between polls that only a wake-up can explain what another host does.
    builder = database.builder(poll_interval=60).queue("mail")
    return builder.handler(recorder(done), queue="mail").handler(recorder(others, Other))


async def test_a_pause_binds_every_host_and_parks_the_work(database):
    done, others = [], []
    async with replicas(3, lambda: app(database, done, others)) as (a, b, c):
        await a.queues.pause("mail")
        await a.queues.pause("mail")
        for n, host in enumerate((c, b, a)):
            await host.bus.send(Job(n))
            await host.bus.send(Job(n + 3), key="k")
            await host.bus.send(Other(n))
        await c.bus.wait_until_settled(timeout=10)
        assert (done, sorted(others)) == ([], [0, 1, 2])
        assert await b.queues.paused() == ["mail"]
        assert await database.query("SELECT max(attempts) FROM ferrite.deliveries") == [(0,)]

        await b.queues.resume("mail")
        await c.bus.wait_until_settled(timeout=10)
        assert sorted(done) == list(range(6))
        assert await a.queues.paused() == []


async def test_a_pause_outlasts_its_host_and_a_producer_can_end_it(database):
    done = []
    async with started(app(database, done), consume=False) as host:
        await host.bus.send(Job(1))
        await host.queues.pause("mail")
    async with (
        started(app(database, done)) as worker,
        started(database.builder(), consume=False) as tool,
    ):
        await worker.bus.wait_until_settled(timeout=10)
        await tool.bus.wait_until_settled(timeout=10)
        assert done == []
        await tool.queues.resume("mail")
        await until(lambda: done == [1])


async def test_claimed_work_goes_back_unstarted_and_running_work_finishes(database):
    done, reached, go = [], asyncio.Event(), asyncio.Event()

    async def work(job: Job) -> None:
        if job.n == 100:
            reached.set()
            await go.wait()
        done.append(job.n)

    def builder():
        return database.builder().queue("mail", concurrency=1).handler(work, queue="mail")

    async with started(builder(), consume=False) as host:
        await asyncio.gather(*(host.bus.send(Job(n)) for n in range(300)))
    async with started(builder()) as host:
        await reached.wait()
        await host.queues.pause("mail")
        go.set()
        await host.bus.wait_until_settled(timeout=10)
        assert done == list(range(101))
        assert await database.query("SELECT max(attempts) FROM ferrite.deliveries") == [(0,)]
        await host.queues.resume("mail")
        await host.bus.wait_until_settled(timeout=10)
    assert done == list(range(300))


async def test_only_a_known_durable_queue_pauses(database):
    async with started(app(database, []).queue("quick", durable=False)) as host:
        for change in (host.queues.pause, host.queues.resume):
            with pytest.raises(NotFoundError, match=r"'mial'.*'mail'"):
                await change("mial")
        with pytest.raises(WiringError, match="durable=False"):
            await host.queues.pause("quick")
    with pytest.raises(WiringError, match=r"host\.queues needs a store"):
        await Ferrite.builder().build().queues.pause("default")
