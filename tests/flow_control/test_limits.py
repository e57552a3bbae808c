import asyncio
import random
import sys
import time
from collections import Counter

import pytest

from ferrite import Attempt, ConcurrencyLimit, Ferrite, Flow, RateLimit, Retry, WiringError
from ferrite.testing import ManualClock

from .kit import Job, Other, recorder, replicas, started, until

FENCES = "SELECT max(fence), max(attempts) FROM ferrite.deliveries"


async def step(clock, seconds, *hosts):
    await clock.advance(seconds)
    for host in hosts:
        await host.bus.wait_until_settled(timeout=20)


class Gauge:
    def __init__(self):
        self.now, self.peak, self.done = Counter(), Counter(), []

    async def work(self, job: Job, attempt: Attempt) -> None:
        for name in (job.tenant, "all"):
            self.now[name] += 1
            self.peak[name] = max(self.peak[name], self.now[name])
        await asyncio.sleep(0.03)
        self.now.subtract((job.tenant, "all"))
        self.done.append((job.n, attempt))


async def test_the_window_slides_and_holds_across_hosts(database):
    clock, done, others = ManualClock(), [], []

    def app():
        builder = database.builder().clock(clock).handler(recorder(others, Other))
        return builder.handler(recorder(done), limit=RateLimit(3, per=60))

    async with replicas(3, app) as hosts:
        await hosts[0].bus.send(Job(0))
        await step(clock, 0, *hosts)
        await step(clock, 40)
        await asyncio.gather(*(hosts[n % 3].bus.send(Job(n)) for n in range(1, 9)))
        await hosts[1].bus.send(Other())
        counts = []
        for seconds in (0, 19, 1, 39, 1, 3600, 60):
            await step(clock, seconds, *hosts)
            counts.append(len(done))
        assert counts == [3, 3, 4, 4, 6, 9, 9]
        assert (sorted(done), others) == (list(range(9)), [0])
        await step(clock, 3600, *hosts)
        await step(clock, 3600, *hosts)
        assert await database.query("SELECT * FROM ferrite.lines") == []


async def test_a_real_clock_waits_for_limited_work(database):
    times = []

    async def call(job: Job) -> None:
        times.append(time.time())

    def app():
        return database.builder(poll_interval=60).handler(call, limit=RateLimit(4, per=0.2))

    async with replicas(2, app) as hosts:
        began = time.time()
        await asyncio.gather(*(hosts[n % 2].bus.send(Job(n)) for n in range(16)))
        await hosts[0].bus.wait_until_settled(timeout=20)
    assert len(times) == 16
    assert all(at - began > n // 4 * 0.2 - 0.01 for n, at in enumerate(times))


async def test_a_busy_key_holds_up_no_other_and_its_line_is_left_alone(database):
    clock, done = ManualClock(), []
    builder = database.builder().clock(clock).queue("one", concurrency=20)
    builder.handler(recorder(done), queue="one", limit=RateLimit(2, per=1, key="tenant"))
    async with started(builder) as host:
        await asyncio.gather(*(host.bus.send(Job(n, "busy")) for n in range(500)))
        await host.bus.send(Job(1000, "quiet"))
        await host.bus.send(Job(2000, "busy"), priority=1)
        await step(clock, 0, host)
        assert len(done) in (3, 4) and 1000 in done
        assert (await host.health()).backlog == 502 - len(done)
        for _ in range(10):
            await step(clock, 1, host)
        assert len(done) == 23 and 2000 in done[:5]
        assert done[5:] == sorted(done[5:])
        # Claimed once and given back once, however many windows have passed.
        assert await database.query(FENCES) == [(2, 0)]


@pytest.mark.parametrize(
    ("limit", "each", "together"),
    [
        (ConcurrencyLimit(3), 3, 3),
        (ConcurrencyLimit(2, key=lambda job: job.tenant), 2, 6),
        ([ConcurrencyLimit(2), RateLimit(9, per=0.05), ConcurrencyLimit(1, key="tenant")], 1, 2),
    ],
)
async def test_concurrency_holds_across_hosts(database, limit, each, together):
    gauge, tenants = Gauge(), random.Random(1).choices("abc", k=30)

    def app():
        return database.builder(poll_interval=60).handler(gauge.work, limit=limit)

    async with replicas(3, app) as hosts:
        await asyncio.gather(*(hosts[n % 3].bus.send(Job(n, t)) for n, t in enumerate(tenants)))
        await hosts[0].bus.wait_until_settled(timeout=20)
    assert sorted(gauge.done) == [(n, 1) for n in range(30)]
    assert max(gauge.peak[tenant] for tenant in "abc") <= each
    assert 1 < gauge.peak["all"] <= together


async def test_two_rates_count_a_start_only_when_both_agree(database):
    clock, done = ManualClock(), []
    limits = [RateLimit(3, per=100), RateLimit(2, per=10, key="tenant")]
    async with started(database.builder().clock(clock).handler(recorder(done), limit=limits)) as h:
        for n, tenant in enumerate("aaaabbbb"):
            await h.bus.send(Job(n, tenant))
            await step(clock, 0, h)
        assert done == [0, 1, 4]
        await step(clock, 99, h)
        assert len(done) == 3
        await step(clock, 1, h)
        assert sorted(done) == [0, 1, 2, 3, 4, 5]


async def test_key_order_and_exactly_once_hold_under_a_limit(database):
    order = []

    async def write(job: Job, db: database.Connection, attempt: Attempt) -> None:
        await db.execute(f"INSERT INTO notes VALUES ('{job.n:02}')")
        if job.n % 5 == 0 and attempt == 1:
            raise ConnectionError
        order.append(job.n)

    def app():
        return database.builder().handler(write, limit=ConcurrencyLimit(1), retry=Retry(2, 0.01))

    async with replicas(2, app) as hosts:
        for n in range(20):
            await hosts[n % 2].bus.send(Job(n), key=n % 3)
        await hosts[0].bus.wait_until_settled(timeout=20)
    assert await database.notes() == [f"{n:02}" for n in range(20)]
    assert sorted(order, key=lambda n: n % 3) == sorted(range(20), key=lambda n: n % 3)


async def test_expired_work_leaves_the_line_without_a_slot(database):
    clock, done = ManualClock(), []
    builder = database.builder().clock(clock).handler(recorder(done), limit=RateLimit(1, per=60))
    async with started(builder) as host:
        for n in range(8):
            await host.bus.send(Job(n), expires_in=30 if n < 7 else None)
            await step(clock, 0, host)
        await step(clock, 60, host)
        await until(lambda: done == [0, 7])
        await step(clock, 0, host)
        assert len(await host.dead_letters.list()) == 6


async def test_removing_a_limit_lets_its_line_go(database):
    clock, done = ManualClock(), []
    builder = database.builder().clock(clock).handler(recorder(done), limit=RateLimit(1, per=60))
    async with started(builder) as host:
        await asyncio.gather(*(host.bus.send(Job(n)) for n in range(5)))
        await step(clock, 0, host)
    await clock.advance(60)
    async with started(database.builder().clock(clock).handler(recorder(done))):
        await until(lambda: len(done) == 5)


async def test_a_sleeping_workflow_holds_no_slot(database):
    clock, done, gauge = ManualClock(), [], Gauge()

    async def call(n: int) -> None:
        await gauge.work(Job(n), 1)

    async def run(job: Job, flow: Flow) -> None:
        await flow.step("call", call, job.n)
        await flow.sleep("rest", 60)
        done.append(job.n)

    builder = database.builder().clock(clock).handler(run, limit=ConcurrencyLimit(1))
    async with started(builder) as host:
        await asyncio.gather(*(host.bus.start(Job(n)) for n in range(4)))
        await step(clock, 0, host)
        assert (len(gauge.done), gauge.peak["all"], done) == (4, 1, [])
        await step(clock, 60, host)
    assert sorted(done) == [0, 1, 2, 3]


HOLDER = """
import asyncio, sys
from ferrite import ConcurrencyLimit, Ferrite
from ferrite.sqlite import SqliteMessageStore
from ferrite_postgres import PostgresMessageStore
from tests.flow_control.kit import Job

async def hold(job: Job) -> None:
    print("holding", flush=True)
    await asyncio.sleep(60)

async def main(url):
    store = (PostgresMessageStore if "://" in url else SqliteMessageStore)(url, lease=1)
    builder = Ferrite.builder().message_store(store)
    async with builder.handler(hold, name="work", limit=ConcurrencyLimit(1)).build() as host:
        await host.bus.send(Job(0))
        await asyncio.sleep(60)

asyncio.run(main(sys.argv[1]))
"""


async def test_a_killed_holders_slot_frees_itself(database, pytestconfig):
    done = []
    builder = database.builder(lease=1, poll_interval=0.1)
    builder.handler(recorder(done), name="work", limit=ConcurrencyLimit(1))
    holder = await asyncio.create_subprocess_exec(
        sys.executable, "-c", HOLDER, database.url, stdout=-1, cwd=pytestconfig.rootpath
    )
    try:
        assert await holder.stdout.readline() == b"holding\n"
        async with started(builder) as host:
            await host.bus.send(Job(1))
            await asyncio.sleep(0.3)
            assert done == []
            holder.kill()
            await host.bus.wait_until_settled(timeout=20)
    finally:
        if holder.returncode is None:
            holder.kill()
        await holder.wait()
    assert done == [0, 1]


async def test_a_key_that_cannot_be_had_is_a_dead_letter(database):
    builder = database.builder().handler(recorder([]), limit=RateLimit(1, key=lambda job: [job]))
    async with started(builder) as host:
        await host.bus.send(Job(1))
        await host.bus.wait_until_settled(timeout=20)
        [letter] = await host.dead_letters.list()
    assert "key must be a str, int, UUID or None, not a list" in letter.error


def test_mistakes_are_refused_early():
    with pytest.raises(WiringError) as caught:
        Ferrite.builder().handler(recorder([]), limit=RateLimit(1, key="x"), requires="a").build()
    for text in ("A limit needs a message store", "capability needs", "Job has no field 'x'"):
        assert text in str(caught.value)
    with pytest.raises(TypeError, match=r"limit= takes RateLimit\(...\) or ConcurrencyLimit"):
        Ferrite.builder().handler(recorder([]), limit=5)
    with pytest.raises(ValueError, match="count must be"):
        ConcurrencyLimit(0)
    with pytest.raises(ValueError, match="per must be"):
        RateLimit(1, per=0)


async def test_a_line_moves_on_after_the_address_that_kept_it_is_retired(database):
    clock, done = ManualClock(), []

    def app(kind):
        builder = database.builder(poll_interval=0.05).clock(clock)
        return builder.handler(recorder(done, kind), limit=RateLimit(1, per=60))

    async with started(app(Other | Job)) as old:
        for message in (Job(0), Job(1), Other(2)):
            await old.bus.send(message)
            await step(clock, 0, old)
    await database.query("UPDATE ferrite.lines SET address = 'flow.other'")  # The last to ask.
    async with started(app(Job)) as new:
        assert await new.subscriptions.retire("flow.other") == 1
        await step(clock, 60, new)
    assert done == [0, 1]
