from uuid import uuid4

import pytest

from ferrite import CircuitBreaker, Ferrite, Retry, WiringError
from ferrite.sqlite import SqliteMessageStore
from ferrite.testing import ManualClock
from ferrite_amqp import AmqpTransport

from .kit import Job, Other, recorder, started, until


class Service:
    def __init__(self):
        self.up, self.calls, self.done = False, [], []

    async def call(self, job: Job) -> None:
        self.calls.append(job.n)
        if job.tenant == "invalid":
            raise ValueError
        if not self.up or job.tenant == "poison":
            raise ConnectionError
        self.done.append(job.n)


@pytest.fixture
async def rig(database):
    rig, breaker = Service(), CircuitBreaker(0.5, minimum=4, window=60, pause=30, on=OSError)
    clock, rig.others = ManualClock(), []
    builder = database.builder().clock(clock).queue("default", concurrency=1, breaker=breaker)
    builder.handler(rig.call, name="call", retry=Retry(2, wait=1))
    async with started(builder.handler(recorder(rig.others, Other))) as host:

        async def step(seconds, *jobs):
            await clock.advance(seconds)
            for job in jobs:
                await host.bus.send(job)
            await host.bus.wait_until_settled(timeout=10)
            return (await host.health()).checks["circuit breaker of handler call"].detail

        rig.host, rig.step = host, step
        yield rig


async def test_it_opens_probes_and_resumes_with_no_attempt_used(rig, database):
    assert await rig.step(0, *map(Job, range(20)), Other()) == "open"
    assert (rig.calls, rig.others) == ([0, 1, 2, 3], [0])
    await rig.step(29)
    for probes in range(1, 9):
        assert await rig.step(1 if probes == 1 else 30) == "open"
        assert len(rig.calls) == 4 + probes
    assert await database.query("SELECT sum(attempts) FROM ferrite.deliveries") == [(4,)]
    rig.up = True
    assert await rig.step(30) == "closed"
    await rig.step(3600)
    assert sorted(rig.done) == list(range(20))
    assert not await rig.host.dead_letters.list()


async def test_a_bad_message_cannot_keep_it_open(rig):
    await rig.step(0, Job(0, "poison"), *map(Job, range(1, 6)))
    await rig.step(1)
    rig.up = True
    assert "closed" in [await rig.step(30) for _ in range(3)]
    await rig.step(3600)
    assert sorted(rig.done) == [1, 2, 3, 4, 5]
    assert [letter.message.n for letter in await rig.host.dead_letters.list()] == [0]


async def test_old_failures_other_errors_and_a_low_rate_leave_it_closed(rig):
    rig.up = True
    assert await rig.step(0, *(Job(n, "invalid") for n in range(6))) == "closed"
    await rig.step(1)
    for _ in range(4):
        assert await rig.step(61, Job(0, "poison")) == "closed"
    assert await rig.step(61, *map(Job, range(4)), Job(0, "poison"), Job(0, "poison")) == "closed"


async def test_a_named_queues_handlers_share_one(database):
    service, others = Service(), []
    builder = database.builder().queue("api", breaker=CircuitBreaker(minimum=1, pause=0.05))
    builder.handler(service.call, queue="api", retry=Retry(2, wait=0))
    async with started(builder.handler(recorder(others, Other), queue="api")) as host:
        await host.bus.send(Job(1))
        with pytest.raises(TimeoutError):
            await host.bus.wait_until_settled(timeout=0.3)
        assert [name for name in (await host.health()).checks if "breaker" in name] == [
            "circuit breaker of queue api"
        ]
        service.up = True
        await host.bus.send(Other())
        await host.bus.wait_until_settled(timeout=20)
    assert (service.done, others) == ([1], [0])


@pytest.mark.parametrize("stored", [True, False])
async def test_a_listeners_breaker_stops_its_messages_and_no_others(stored, rabbitmq, tmp_path):
    service, clock, uri = Service(), ManualClock(), f"amqp://queue/breaker-{uuid4().hex}"
    builder = Ferrite.builder().clock(clock).transport(AmqpTransport(rabbitmq.url))
    if stored:
        builder.message_store(SqliteMessageStore(tmp_path / "app.db"))
    builder.queue("default", concurrency=1).handler(service.call, retry=Retry(2, wait=1))
    builder.listen(uri, breaker=CircuitBreaker(minimum=3, pause=30))
    sender = Ferrite.builder().transport(AmqpTransport(rabbitmq.url)).publish(Job).to(uri)
    async with started(builder) as host, started(sender) as other:
        for n in range(10):
            await other.bus.send(Job(n))
        await until(lambda: len(service.calls) == 3)
        for calls in (4, 5, 6):
            await host.bus.wait_until_settled(timeout=10)
            await clock.advance(30)
            await host.bus.wait_until_settled(timeout=10)
            assert len(service.calls) == calls
        service.up = True
        await host.bus.send(Job(99))
        await host.bus.wait_until_settled(timeout=10)
        assert service.done == [99]
        assert (await host.health()).checks[f"circuit breaker of listener {uri}"].detail == "open"
        await clock.advance(3600)
        await until(lambda: len(service.done) == 11)
    assert sorted(service.done) == [*range(10), 99]


def test_mistakes_are_refused_early():
    with pytest.raises(WiringError, match="circuit breaker needs a message store"):
        Ferrite.builder().queue("default", breaker=CircuitBreaker()).handler(recorder([])).build()
    with pytest.raises(ValueError, match="failure_rate is a share"):
        CircuitBreaker(50)
    with pytest.raises(TypeError, match="on must be"):
        CircuitBreaker(on=int)
