import asyncio
from dataclasses import dataclass
from types import ModuleType

import pytest

from ferrite import (
    Batch,
    CircuitBreaker,
    Envelope,
    Event,
    Ferrite,
    Headers,
    PutOff,
    RateLimit,
    Retry,
    Send,
    WiringError,
)
from ferrite.testing import ManualClock

from .kit import Job, Other, Seen, recorder, replicas, started, until


@dataclass(frozen=True)
class Heard(Event, name="flow.heard"):
    n: int


def insert(db, events):
    return db.execute("INSERT INTO notes VALUES " + ", ".join(f"('{e.n:03}')" for e in events))


def notes(numbers):
    return [f"{n:03}" for n in numbers]


async def fill(builder, events, **options):
    async with started(builder, consume=False) as host:
        for event in events:
            await host.bus.publish(event, **options)


async def test_a_full_batch_starts_at_once_and_stopping_runs_the_rest(database):
    batches = []

    async def take(events: list[Seen | Heard]) -> None:
        batches.append(events)

    events = [(Seen, Heard)[n % 2](n) for n in range(7)]
    async with started(database.builder().handler(take, batch=Batch(3, wait=3600))) as host:
        for event in events:
            await host.bus.publish(event)
        await until(lambda: len(batches) == 2)
        await asyncio.sleep(0.1)
        assert len(batches) == 2
    assert sorted(map(len, batches)) == [1, 3, 3]
    assert sorted((e for batch in batches for e in batch), key=lambda e: e.n) == events
    assert await database.query("SELECT * FROM ferrite.deliveries") == []


async def test_a_bad_event_ends_alone_in_the_dead_letters(database):
    sent, sizes = [], []

    async def write(events: list[Seen], db: database.Connection) -> Send[Other]:
        sizes.append(len(events))
        await insert(db, events)
        if Seen(13) in events:
            raise ValueError("unlucky")
        return Send(*(Other(each.n) for each in events))

    def app():
        builder = database.builder().handler(recorder(sent, Other))
        return builder.handler(write, batch=Batch(20), retry=Retry(2, wait=0))

    await fill(app(), map(Seen, range(60)))
    await database.query("UPDATE ferrite.deliveries SET body = substr(body, 1, 3) WHERE seq = 1")
    async with replicas(3, app) as hosts:
        await hosts[0].bus.wait_until_settled(timeout=20)
        letters = await hosts[0].dead_letters.list()
    assert [(each.message, each.attempts) for each in letters] == [(None, 1), (Seen(13), 2)]
    good = [n for n in range(1, 60) if n != 13]
    assert (await database.notes(), sorted(sent), max(sizes)) == (notes(good), good, 20)


async def test_a_batch_that_lost_one_lease_commits_none_of_it(postgres_url):
    from tests.durability.conftest import Postgres

    database, calls = Postgres(postgres_url), []
    await database.query("CREATE TABLE notes (text text)")

    async def write(events: list[Seen], db: database.Connection) -> None:
        calls.append(len(events))
        if len(calls) == 1:  # Another host takes the third over, and finishes it.
            await database.query("DELETE FROM ferrite.deliveries WHERE seq = 3")
        await insert(db, events)

    await fill(database.builder().handler(write), map(Seen, range(4)))
    async with started(database.builder().handler(write)) as host:
        await host.bus.wait_until_settled(timeout=20)
    assert (calls[0], await database.notes()) == (4, notes([0, 1, 3]))


async def test_a_failed_call_cannot_change_what_the_next_one_gets(database):
    got = []

    async def take(events: list[Seen]) -> None:
        if len(events) > 1:
            object.__setattr__(events.pop(), "n", -1)
            raise ValueError
        got.append(events[0].n)

    await fill(database.builder().handler(take), map(Seen, range(2)))
    async with started(database.builder().handler(take)) as host:
        await host.bus.wait_until_settled(timeout=20)
    assert got == [0, 1]


async def test_key_order_is_kept_across_hosts(database):
    order = []

    async def take(events: list[Seen]) -> None:
        assert len({each.n % 5 for each in events}) == len(events)
        await asyncio.sleep(0.002)
        order.extend(each.n for each in events)

    async with replicas(2, lambda: database.builder().handler(take, batch=Batch(4, 0.005))) as two:
        for n in range(40):
            await two[n % 2].bus.publish(Seen(n), key=n % 5)
        await two[0].bus.wait_until_settled(timeout=20)
    assert sorted(order, key=lambda n: n % 5) == sorted(range(40), key=lambda n: n % 5)


async def test_a_batch_never_mixes_headers_and_offers_each_envelope(database):
    batches = []

    async def take(events: list[Seen], headers: Headers, envelopes: list[Envelope]) -> None:
        assert [each.message for each in envelopes] == events
        batches.append((headers["tenant"], [each.id for each in envelopes]))

    async with started(database.builder().handler(take), consume=False) as host:
        for n in range(4):
            headers = {"tenant": "ab"[n % 2], "traceparent": str(n)}
            await host.bus.publish(Seen(n), id=n, headers=headers)
    async with host:
        await host.bus.wait_until_settled(timeout=20)
    assert sorted(batches) == [("a", ["0", "2"]), ("b", ["1", "3"])]


async def publish_with_request_ids(builder, count):
    async with started(builder, consume=False) as host:
        for n in range(count):
            await host.bus.publish(Seen(n), headers={"tenant": "ab"[n % 2], "request": str(n)})
    async with host:
        await host.bus.wait_until_settled(timeout=20)


async def test_headers_do_not_split_the_batches_of_a_handler_that_cannot_see_them(database):
    batches = []

    async def take(events: list[Seen], db: database.Connection, each: list[Envelope]) -> None:
        batches.append([envelope.headers["request"] for envelope in each])

    async def for_commands(envelope: Envelope, call_next):
        return await call_next(envelope)

    builder = database.builder().middleware(for_commands, only=Job)
    await publish_with_request_ids(builder.handler(take, batch=Batch(4, wait=30)), 4)
    assert batches == [["0", "1", "2", "3"]]


@pytest.mark.parametrize("way", ["provider", "middleware", "cascade"])
@pytest.mark.parametrize("by", [None, "tenant"])
async def test_by_names_the_headers_that_a_batch_agrees_on_and_has(database, way, by):
    seen = []

    def provider(headers: Headers) -> dict:
        return dict(headers)

    async def provided(events: list[Seen], headers: dict) -> None:
        seen.append(headers)

    async def middleware(envelope: Envelope, call_next):
        seen.append(dict(envelope.headers))
        return await call_next(envelope)

    async def blind(events: list[Seen]) -> None: ...

    async def cascading(events: list[Seen]):
        return Send(Job(0))

    async def follow(job: Job, headers: Headers) -> None:
        seen.append(dict(headers))

    builder = database.builder().provider(provider).handler(follow)
    if way == "middleware":
        builder.middleware(middleware, only=Seen)
    handler = {"provider": provided, "middleware": blind, "cascade": cascading}[way]
    builder.handler(handler, batch=Batch(2, wait=30 if by else 0.05, by=by))
    await publish_with_request_ids(builder, 4)
    apart = [{"tenant": "ab"[n % 2], "request": str(n)} for n in (0, 2, 1, 3)]
    assert sorted(seen, key=str) == sorted(
        [{"tenant": "a"}, {"tenant": "b"}] if by else apart, key=str
    )


@pytest.mark.parametrize("ids", ["aa", "ab"])
async def test_cascades_inherit_only_a_correlation_id_that_the_batch_shares(database, ids):
    seen = []

    async def take(events: list[Seen]) -> Send[Job]:
        return Send(*(Job(event.n) for event in events))

    async def follow(job: Job, envelope: Envelope) -> None:
        seen.append(envelope.correlation_id)

    builder = database.builder().handler(follow).handler(take, batch=Batch(2, wait=30))
    async with started(builder) as host:
        for n, id in enumerate(ids):
            await host.bus.publish(Seen(n), correlation_id=id)
        await host.bus.wait_until_settled(timeout=20)
    assert seen[0] == seen[1]
    assert (seen[0] in ("a", "b")) == (ids == "aa")


@pytest.mark.parametrize("by", [None, "tenant"])
async def test_a_cascade_that_the_annotation_denies_has_its_headers_all_the_same(database, by):
    seen = []

    async def take(events: list[Seen]) -> None:
        return Send(*(Job(each.n) for each in events))

    async def follow(job: Job, headers: Headers) -> None:
        seen.append((job.n, headers.get("tenant")))

    await publish_with_request_ids(
        database.builder().handler(take, batch=Batch(by=by)).handler(follow), 4
    )
    assert sorted(seen) == [(0, "a"), (1, "b"), (2, "a"), (3, "b")]


async def test_a_header_that_defeats_batching_is_named_once(database, caplog):
    async def take(events: list[Seen], headers: Headers) -> None: ...

    await publish_with_request_ids(database.builder().handler(take, batch=Batch(2, wait=30)), 16)
    [warning] = [each for each in caplog.messages if "Batch(by=" in each]
    assert "'request'" in warning


async def test_a_batch_takes_one_slot_of_its_queue(database):
    running, peaks = [], []

    async def occupy():
        running.append(1)
        peaks.append(len(running))
        await asyncio.sleep(0.01)
        running.pop()

    async def take(events: list[Seen]) -> None:
        await occupy()

    async def single(job: Job) -> None:
        await occupy()

    builder = database.builder().queue("one", concurrency=1).handler(single, queue="one")
    async with started(builder.handler(take, queue="one", batch=Batch(2, 3600))) as host:
        for n in range(8):
            await asyncio.gather(host.bus.publish(Seen(n)), host.bus.send(Job(n)))
        await host.bus.wait_until_settled(timeout=20)
    assert peaks == [1] * 12


async def test_a_batch_that_outlasts_the_stop_goes_back_with_no_attempt_used(database):
    reached = asyncio.Event()

    async def write(events: list[Seen], db: database.Connection) -> None:
        await insert(db, events)
        reached.set()
        await asyncio.sleep(3600)

    builder = database.builder().queue("default", concurrency=1).handler(write, batch=Batch(3))
    await fill(builder, map(Seen, range(8)))
    async with started(builder) as host:
        await reached.wait()
        await host.stop(timeout=0.05)
    assert await database.notes() == []
    rows = await database.query("SELECT attempts, lease_until FROM ferrite.deliveries")
    assert rows == [(0, None)] * 8


async def test_put_off_and_an_open_circuit_spare_the_whole_batch(database):
    clock, sizes = ManualClock(), []

    async def take(events: list[Seen]) -> None:
        sizes.append(len(events))
        raise PutOff(5) if len(sizes) == 1 else ConnectionError()

    builder = database.builder().clock(clock).queue("default", breaker=CircuitBreaker(minimum=2))
    await fill(builder.handler(take, batch=Batch(wait=3600)), map(Seen, range(16)))
    async with started(builder) as host:
        for seconds in (0, 5):
            await clock.advance(seconds)
            await host.bus.wait_until_settled(timeout=20)
    assert sizes == [16, 16, 8, 4, 2, 1, 1]
    assert await database.query("SELECT sum(attempts) FROM ferrite.deliveries") == [(2,)]


def test_mistakes_fail_the_build():
    async def commands(jobs: list[Job]) -> None: ...

    async def events(seen: list[Seen]) -> None: ...

    builder = Ferrite.builder().handler(commands).handler(events, limit=RateLimit(1))
    with pytest.raises(WiringError) as caught:
        builder.handler(recorder([], Seen), batch=Batch()).build()
    for text in ("batch handler needs a message store", "Only events", "cannot have", "list[Seen]"):
        assert text in str(caught.value)

    module = ModuleType(__name__)
    module.events = events
    with pytest.raises(WiringError, match="batch handler needs a message store"):
        Ferrite.builder().handlers_from(module).build()
