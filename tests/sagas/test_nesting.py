import asyncio
from contextlib import suppress
from dataclasses import dataclass

import pytest

from ferrite import Bus, Command, HostStateError, Saga, WiringError

from .kit import Add, Close, Read, Runs, Tab, start, tabs


@dataclass(frozen=True)
class Outer(Command):
    tab: str = "a"


@dataclass(frozen=True)
class AddAndFail(Command):
    tab: str = "a"


async def add_and_fail(command: AddAndFail, bus: Bus) -> None:
    await bus.invoke(Add(command.tab, 100))
    await bus.invoke(Close(command.tab))
    raise ValueError("after its calls")


async def state_after(database, outer):
    async with tabs(database.builder()).handler(outer).handler(add_and_fail).build() as host:
        await start(host, "a")
        await host.bus.invoke(Outer())
        return await host.bus.invoke(Read("a"))


async def test_calls_in_one_attempt_see_each_other_and_failed_ones_are_undone(database):
    async def outer(command: Outer, bus: Bus) -> None:
        assert await bus.invoke(Add("a", 1)) == 1
        for failing in (Add("a", -50), AddAndFail()):
            with suppress(ValueError):
                await bus.invoke(failing)
        replies = await asyncio.gather(bus.invoke(Add("a", 2)), bus.invoke(Add("a", 2)))
        assert sorted(replies) == [3, 5]

    assert await state_after(database, outer) == Tab(5, ["started"])


async def test_a_handler_shares_its_saga_with_the_calls_that_it_makes(database):
    async def outer(command: Outer, bus: Bus, saga: Saga[Tab]) -> None:
        state = saga.state
        state.total += 1
        assert await bus.invoke(Add("a", 2)) == state.total == 3
        for failing in (Add("a", -50), AddAndFail()):
            with suppress(ValueError):
                await bus.invoke(failing)
        assert not saga.completed
        state.total += 4

    assert await state_after(database, outer) == Tab(7, ["started"])


async def test_a_nested_change_is_lost_with_its_attempt(database):
    async with tabs(database.builder()).handler(add_and_fail).build() as host:
        await start(host, "a")
        with pytest.raises(ValueError, match="after its calls"):
            await host.bus.invoke(AddAndFail())
        assert await host.bus.invoke(Add("a")) == 1


async def test_sagas_that_call_each_other_do_not_deadlock(database):
    both_running = asyncio.Barrier(2)

    async def outer(command: Outer, bus: Bus, saga: Saga[Tab], runs: Runs) -> None:
        if command not in runs:
            runs.append(command)
            await both_running.wait()
        saga.state.total += 10
        await bus.invoke(Add("b" if command.tab == "a" else "a"))

    async with tabs(database.builder()).handler(outer).build() as host:
        await start(host, "a", "b")
        await asyncio.gather(host.bus.invoke(Outer("a")), host.bus.invoke(Outer("b")))
        assert [(await host.bus.invoke(Read(tab))).total for tab in "ab"] == [11, 11]


async def test_a_call_that_holds_the_only_connection_does_not_wait_for_its_turn(database):
    async def add(command: Add, saga: Saga[Tab], db: database.Connection) -> int:
        saga.state.total += 1
        return 0

    async def outer(command: Outer, bus: Bus, db: database.Connection) -> None:
        await bus.invoke(Add("a"))

    options = {"pool_size": 1} if database.url.startswith("postgres") else {}
    async with tabs(database.builder(**options), add=add).handler(outer).build() as host:
        await start(host, "a")
        await asyncio.gather(*map(host.bus.invoke, [Outer(), Add("a")] * 5))
        assert (await host.bus.invoke(Read("a"))).total == 10


async def test_reaching_its_own_saga_through_the_hosts_bus_is_refused(database):
    async def outer(command: Outer, saga: Saga[Tab]) -> None:
        await host.bus.invoke(Add("a"))

    async with tabs(database.builder()).handler(outer).build() as host:
        await start(host, "a")
        with pytest.raises(HostStateError, match="bus: Bus"):
            await host.bus.invoke(Outer())


async def test_branches_that_cannot_see_each_other_fail_instead_of_rerunning(database):
    @dataclass(frozen=True)
    class Branch(Command):
        pass

    added, resume = asyncio.Event(), asyncio.Event()

    async def branch(command: Branch, bus: Bus) -> None:
        await bus.invoke(Add("a"))
        added.set()
        await resume.wait()

    async def outer(command: Outer, bus: Bus) -> None:
        first = asyncio.create_task(bus.invoke(Branch()))
        await added.wait()
        await bus.invoke(Add("a"))
        resume.set()
        await first

    async with tabs(database.builder()).handler(outer).handler(branch).build() as host:
        await start(host, "a")
        with pytest.raises(WiringError, match="one after the other"):
            await host.bus.invoke(Outer())


@pytest.mark.parametrize(("ending", "total"), [("COMMIT", 2), ("ROLLBACK", 0)])
async def test_changes_in_a_callers_transaction_share_its_fate(database, ending, total):
    async with tabs(database.builder()).build() as host:
        await start(host, "a")
        connection = await database.connect()
        try:
            await connection.execute("BEGIN")
            for expected in (1, 2):
                assert await host.bus.invoke(Add("a"), transaction=connection) == expected
            await connection.execute(ending)
        finally:
            await connection.close()
        assert (await host.bus.invoke(Read("a"))).total == total


@pytest.mark.parametrize("database", ["postgres"], indirect=True)  # SQLite has one writer anyway.
async def test_a_saga_in_a_callers_open_transaction_holds_up_no_plain_send(database):
    blocked = "SELECT 1 FROM pg_locks WHERE NOT granted"
    async with tabs(database.builder()).build() as host:
        await start(host, "a")
        connection = await database.connect()
        try:
            async with connection.transaction(), asyncio.timeout(5):
                await host.bus.invoke(Add("a"), transaction=connection)
                rival = asyncio.create_task(host.bus.invoke(Add("a")))
                while not await connection.fetch(blocked):
                    await asyncio.sleep(0.01)
                await host.bus.send(Close("a"), delay=3600)
        finally:
            await connection.close()
        assert await rival == 2
