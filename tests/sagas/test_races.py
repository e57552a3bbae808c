"""Whatever runs side by side, on one host or several, the result is that of some serial order."""

import asyncio

import pytest

from ferrite import Attempt, Envelope, Next, Retry, Saga, Send

from .kit import Add, Close, Opened, Read, Runs, Tab, running, settle, start, tabs


async def test_a_hot_saga_on_one_host_runs_each_message_once(database):
    runs = Runs()
    async with tabs(database.builder(), runs, started_by=Add).build() as host:
        sends = (host.bus.send(Add("hot")) for _ in range(60))
        await asyncio.gather(*sends, *(host.bus.invoke(Add("hot")) for _ in range(20)))
        await settle(host)
        assert (await host.bus.invoke(Read("hot"))).total == len(runs) == 80


@pytest.mark.parametrize("opener", ["handler", "middleware"])
async def test_waiting_for_a_hot_saga_holds_no_connection(database, opener):
    async def add(command: Add, db: database.Connection, saga: Saga[Tab], runs: Runs) -> int:
        runs.append(command)
        saga.state.total += 1
        await db.execute(f"INSERT INTO notes VALUES ('{saga.state.total:02}')")
        return 0

    async def audit(envelope: Envelope, call_next: Next, db: database.Connection):
        return await call_next(envelope)

    runs = Runs()
    options = {"pool_size": 2} if database.url.startswith("postgres") else {}
    builder = tabs(database.builder(**options), runs, add=add)
    if opener == "middleware":
        builder.middleware(audit)
    async with builder.build() as host:
        await start(host, "hot")
        calls = [host.bus.send, host.bus.invoke] * 15
        await asyncio.gather(*(call(Add("hot")) for call in calls), host.bus.publish(Opened("hot")))
        await settle(host)
    assert await database.notes() == [f"{n:02}" for n in range(1, 31)]
    assert runs.count(Add("hot")) == 30


async def test_conflicts_between_hosts_lose_no_update_and_use_no_attempt(database):
    attempts = set()

    async def add(command: Add, saga: Saga[Tab], attempt: Attempt) -> int:
        attempts.add(attempt)
        await asyncio.sleep(0.001)
        saga.state.total += 1
        return saga.state.total

    builders = [tabs(database.builder(), add=add, started_by=Add).retry(Retry(1)) for _ in range(3)]
    async with running(*builders) as hosts:
        await asyncio.gather(*(host.bus.send(Add("hot")) for host in hosts * 12))
        replies = await asyncio.gather(*(host.bus.invoke(Add("hot")) for host in hosts * 4))
        await settle(*hosts)
        assert (await hosts[0].bus.invoke(Read("hot"))).total == 48
    assert len(set(replies)) == 12
    assert attempts == {1}


class Pause:
    """Holds up the first run of a handler, after it has read its saga."""

    def __init__(self):
        self.reached, self.resume = asyncio.Event(), asyncio.Event()

    async def __call__(self):
        if not self.reached.is_set():
            self.reached.set()
            await self.resume.wait()


async def test_of_two_starts_at_once_one_starts_and_the_other_joins(database):
    pause = Pause()

    async def add(command: Add, saga: Saga[Tab]) -> int:
        await pause()
        saga.state.log.append(f"{command.amount} {saga.is_new}")
        return 0

    builders = [tabs(database.builder(), add=add, started_by=Add) for _ in range(2)]
    async with running(*builders) as [slow, quick]:
        first = asyncio.create_task(slow.bus.invoke(Add("a", 1)))
        await pause.reached.wait()
        await quick.bus.invoke(Add("a", 2))
        pause.resume.set()
        await first
        assert (await slow.bus.invoke(Read("a"))).log == ["2 True", "1 False"]


@pytest.mark.parametrize("amount", [1, 0], ids=["an update", "a handler that only reads"])
async def test_what_loses_a_race_with_completion_leaves_no_trace(database, amount):
    pause = Pause()

    async def add(command: Add, saga: Saga[Tab]) -> tuple[int, Send[Close]]:
        await pause()
        saga.state.total += command.amount
        return 0, Send(Close("witness"))

    other = tabs(database.builder(), add=add).build()
    async with tabs(database.builder(), add=add).build() as host:
        await other.start(consume=False)
        await start(host, "a", "witness")
        await host.bus.send(Add("a", amount))
        await pause.reached.wait()
        await other.bus.invoke(Close("a"))
        await other.stop()
        pause.resume.set()
        await settle(host)
        assert await host.bus.invoke(Read("a")) == Tab(0, ["started", "closed"])
        assert await host.bus.invoke(Read("witness")) == Tab(0, ["started"])


async def test_a_slow_saga_holds_up_neither_others_nor_queries_nor_its_line_once_cancelled(
    database,
):
    pause = Pause()

    async def add(command: Add, saga: Saga[Tab]) -> int:
        saga.state.total += command.amount
        await pause()
        return saga.state.total

    async with tabs(database.builder(), add=add).build() as host:
        await start(host, "a", "b")
        holder, waiter, last = [
            asyncio.create_task(host.bus.invoke(Add("a", n))) for n in (1, 2, 4)
        ]
        await pause.reached.wait()
        assert await host.bus.invoke(Add("b")) == 1
        assert (await host.bus.invoke(Read("a"))).total == 0
        waiter.cancel()
        holder.cancel()
        assert await last == 4


async def test_a_transactional_query_takes_its_turn_and_so_reruns_nothing(database):
    async def audit(envelope: Envelope, call_next: Next, db: database.Connection, runs: Runs):
        runs.append("audit")
        return await call_next(envelope)

    runs = Runs()
    async with tabs(database.builder(), runs).middleware(audit, only=Read).build() as host:
        await start(host, "a")
        await asyncio.gather(*map(host.bus.invoke, [Add("a"), Read("a")] * 10))
    assert runs.count("audit") == runs.count(Add("a")) == 10
