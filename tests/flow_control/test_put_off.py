import pytest

from ferrite import Attempt, Bus, PutOff, Retry
from ferrite.testing import ManualClock

from .kit import Job, Other, recorder, started


async def test_it_undoes_the_attempt_uses_none_and_keeps_the_key(database):
    clock, calls, others = ManualClock(), [], []

    async def call(job: Job, db: database.Connection, bus: Bus, attempt: Attempt) -> None:
        calls.append((job.n, attempt))
        await db.execute(f"INSERT INTO notes VALUES ('{job.n}')")
        await bus.send(Other(job.n), key="other")
        if len(calls) < 4:
            raise PutOff(120)

    builder = database.builder().clock(clock).handler(call, retry=Retry(1))
    async with started(builder.handler(recorder(others, Other))) as host:
        await host.bus.send(Job(1), key="k")
        await host.bus.send(Job(2), key="k")
        for seconds, count in ((0, 1), (119, 1), (1, 2), (120, 3), (120, 5)):
            await clock.advance(seconds)
            await host.bus.wait_until_settled(timeout=10)
            assert len(calls) == count
    assert calls == [(1, 1)] * 4 + [(2, 1)]
    assert (await database.notes(), others) == (["1", "2"], [1, 2])


@pytest.mark.parametrize("parked", [True, False])
async def test_only_parked_work_counts_as_settled(database, parked):
    async def call(job: Job) -> None:
        raise PutOff(3600, parked=parked)

    async with started(database.builder().handler(call)) as host:
        await host.bus.send(Job(1))
        if parked:
            await host.bus.wait_until_settled(timeout=10)
        else:
            with pytest.raises(TimeoutError):
                await host.bus.wait_until_settled(timeout=0.3)
    assert await database.query("SELECT attempts FROM ferrite.deliveries") == [(0,)]
