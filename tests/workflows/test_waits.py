import asyncio
import gc
from contextlib import suppress
from datetime import timedelta

import pytest

from ferrite import Attempt, EncodingError, Flow, NotFoundError
from ferrite.workflows import RunCancelledError, RunFailedError, RunStateError, WaitTimeoutError

from .kit import Effects, Go, Packed, running, until


async def collect(command: Go, flow: Flow):
    found = []
    with suppress(WaitTimeoutError):
        while len(found) < command.n:
            found.append((await flow.wait_for("packed", Packed, timeout=100)).tracking)
    return found


async def test_a_sleeper_holds_nothing_and_wakes_with_no_attempt_used(database):
    async def go(command: Go, flow: Flow, attempt: Attempt):
        await flow.sleep("a", timedelta(days=2))
        await flow.sleep_until("b", end)
        return attempt

    async with running(database, go) as host:
        end = host.clock.now() + timedelta(days=3)
        run = await host.bus.start(Go())
        await host.after(2 * 86400 - 1)
        [wait] = (await host.workflows.get(run.id)).waiting_for
        assert (wait.kind, wait.name, wait.until) == ("sleep", "a", end - timedelta(days=1))
        gc.collect()
        assert not any(type(each) is Flow and each.id == run.id for each in gc.get_objects())
        await host.after(86400)
        assert await run.status() == "waiting"
        with pytest.raises(TimeoutError, match="still waiting"):
            await run.result(0.01)
        await host.after(1)
        assert await run.result(5) == 1


@pytest.mark.parametrize("caught", [Exception, BaseException])
async def test_a_suspension_is_not_swallowed(database, caught):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        try:
            await flow.sleep("rest", 10)
        except caught:
            with suppress(caught):
                await flow.step("handler", effects.do, "handler")
            return "swallowed"
        finally:
            await flow.step("finally", effects.do, "finally")
        return "rested"

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after(9)
        assert (effects.calls, await run.status()) == ([], "waiting")
        await host.after(1)
        assert (await run.result(5), effects.calls) == ("rested", ["finally"])


async def test_a_run_suspends_only_once_every_branch_waits(database):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        async def work():
            for name in "abc":
                await flow.step(name, asyncio.sleep, 0.01)
                await flow.step(f"note {name}", effects.do, name)
            return (await flow.wait_for("packed", Packed)).tracking

        async with asyncio.TaskGroup() as group:
            group.create_task(flow.sleep("rest", 10))
            working = group.create_task(work())
        return working.result()

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after()
        assert effects.calls == list("abc")
        assert [w.name for w in (await host.workflows.get(run.id)).waiting_for] == [
            "packed",
            "rest",
        ]
        await run.signal(Packed("t"))
        await host.after(10)
        assert await run.result(5) == "t"


async def test_early_signals_are_kept_in_order_and_a_late_one_is_too_late(database):
    async with running(database, collect) as host:
        run = await host.bus.start(Go(4), delay=1)
        for tracking in "ab":
            await run.signal(Packed(tracking))
        await host.after(1)
        await host.after(99)
        await run.signal(Packed("c"))
        await host.after(100)
        assert await run.result(5) == list("abc")
        with pytest.raises(RunStateError, match="completed"):
            await run.signal(Packed("d"))


async def test_a_signal_counts_by_when_it_came_and_not_by_when_a_worker_looks(database):
    async with running(database, collect) as host:
        for id in ("prompt", "late"):
            await host.bus.start(Go(1), id=id)
        await host.after()
        clock = host.clock
    async with database.builder().clock(clock).build() as api:
        await api.bus.run("prompt").signal(Packed("a"))
        await clock.advance(101)
        await api.bus.run("late").signal(Packed("b"))
    async with database.builder().clock(clock).handler(collect).build() as host:
        assert [await host.bus.run(id).result(5) for id in ("prompt", "late")] == [["a"], []]


async def test_no_signal_is_lost_to_a_race_with_a_suspension(database):
    async def signal(other, id):
        for n in range(8):
            await other.bus.run(id).signal(Packed(str(n)))
            await asyncio.sleep(0.001 * (hash((id, n)) % 8))

    async with running(database, collect, poll_interval=0.05) as host, running(database) as other:
        runs = [await host.bus.start(Go(8), id=f"r{n}") for n in range(12)]
        await asyncio.gather(*(signal((host, other)[n % 2], f"r{n}") for n in range(12)))
        for run in runs:
            assert await run.result(20) == list("01234567")


async def test_an_uncaught_timeout_fails_the_run_and_a_retry_waits_again(database):
    async def go(command: Go, flow: Flow):
        return (await flow.wait_for("packed", Packed, timeout=5)).tracking

    async with running(database, go, attempts=3) as host:
        run = await host.bus.start(Go())
        await host.after(5)
        with pytest.raises(RunFailedError, match="No Packed came in time"):
            await run.result(5)
        await run.retry()
        await host.after(4)
        await run.signal(Packed("t"))
        assert await run.result(5) == "t"


async def test_events_wake_the_runs_with_their_key_even_if_they_come_first(database):
    async def go(command: Go, flow: Flow):
        await flow.sleep("rest", 10)
        waits = [await flow.wait_for("packed", Packed, key=command.n) for _ in range(2)]
        return [each.tracking for each in waits]

    async with running(database, go, more=lambda b: b.wake_on(Packed, key="order")) as host:
        await host.bus.publish(Packed("before any run", 1))
        await host.after(1)
        one, same, other = [await host.bus.start(Go(n)) for n in (1, 1, 2)]
        await host.bus.publish(Packed("early", 1))
        await host.after(10)
        await host.bus.publish(Packed("awaited", 1))
        await host.after()
        assert await one.result(5) == await same.result(5) == ["early", "awaited"]
        assert await other.status() == "waiting"
        await other.cancel()
        await host.after()
        await host.after(31 * 86400)
        await until(lambda: is_empty(database))


async def is_empty(database):
    tables = ("records", "entries", "deliveries")
    return not any([await database.query(f"SELECT 1 FROM ferrite.{each}") for each in tables])


async def test_a_signal_by_name_is_checked(database):
    async def go(command: Go, flow: Flow):
        return [await flow.wait_for("n", int), (await flow.wait_for("p", Packed)).tracking]

    async with running(database, go) as host:
        run, signal = await host.bus.start(Go()), host.workflows.signal
        await host.after()
        with pytest.raises(EncodingError, match="tracking"):
            await signal(run.id, "workflows.packed", "{}")
        with pytest.raises(NotFoundError, match="typo"):
            await signal(run.id, "typo", "{}")
        await signal(run.id, "workflows.packed", '{"tracking": "t"}')
        await signal(run.id, "int", '"not a number"')
        await host.after()
        await signal(run.id, "int", "7")
        assert await run.result(5) == [7, "t"]


async def test_a_deadline_cancels_a_waiting_or_running_run(database):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        await flow.step("a", effects.do, "a", undo=effects.undo)
        await (flow.step("hang", asyncio.Event().wait) if command.n else flow.sleep("rest", 99))

    async with running(database, go) as host:
        runs = [await host.bus.start(Go(n), deadline=10) for n in range(2)]
        await until(lambda: all_have_a_step(runs))
        await host.clock.advance(10)
        for run in runs:
            with pytest.raises(RunCancelledError, match="deadline"):
                await run.result(5)
    assert effects.calls == ["a", "a", "undo a", "undo a"]


async def all_have_a_step(runs):
    return all([len(await run.history()) > 1 for run in runs])


async def test_only_ended_runs_are_pruned_and_lists_come_in_pages(database):
    async with running(database, collect, more=lambda b: b.workflows(retention=40)) as host:
        for id, n in zip("abcd", (0, 1, 0, 1), strict=True):
            await host.bus.start(Go(n), id=id)
        await host.after(39)

        async def ids(**options):
            return "".join(each.id for each in await host.workflows.list(**options))

        assert (await ids(limit=3), await ids(after="c")) == ("abc", "d")
        assert await ids(status="completed") == "ac"
        await host.after(31)

        async def pruned():
            return await ids() == "bd"

        await until(pruned)


@pytest.mark.parametrize("begin", ["start", "send"])
@pytest.mark.parametrize("retired", [False, True])
async def test_the_dead_letter_of_a_pruned_run_repeats_no_step(database, begin, retired):
    charges = []

    async def charge() -> None:
        charges.append("charged")

    async def go(command: Go, flow: Flow):
        await flow.step("charge", charge)
        if retired:
            await flow.wait_for("never", Packed)
        raise ValueError("out of stock")

    async with running(database, go, more=lambda b: b.workflows(retention=40)) as host:
        await getattr(host.bus, begin)(Go(), id="r")
        await host.after()
        if retired:
            await host.subscriptions.retire("workflows.go")
        await host.after(70)

        async def pruned():
            return not await host.workflows.list()

        await until(pruned)
        assert await host.dead_letters.replay_all() == 1
        await host.after()
        [letter] = await host.dead_letters.list()
    assert (letter.error_type, charges) == ("RunStateError", ["charged"])
    assert await database.query("SELECT id FROM ferrite.records WHERE kind LIKE 'run%'") == []


async def test_a_run_that_is_suspended_too_often_stops_where_it_is(database, monkeypatch):
    monkeypatch.setattr("ferrite.features.workflows.runner.MOST_SUSPENSIONS", 3)
    effects = Effects()

    async def go(command: Go, flow: Flow):
        await flow.step("charge", effects.do, "charge", undo=effects.undo)
        for _ in range(command.n):
            await flow.sleep("rest", 1)
        return "rested"

    async with running(database, go) as host:
        short, long = await host.bus.start(Go(3)), await host.bus.start(Go(6))
        for _ in range(3):
            await host.after(1)
        assert await short.result(5) == "rested"
        with pytest.raises(RunFailedError, match=r"suspended 3 times.*successor"):
            await long.result(5)
        await long.retry()
        for _ in range(3):
            await host.after(1)
        assert await long.result(5) == "rested"
    assert effects.calls == ["charge", "charge"]


async def test_a_retried_run_does_not_hear_an_event_twice(database):
    async def go(command: Go, flow: Flow):
        waits = [await flow.wait_for("packed", Packed, key=1, timeout=5) for _ in range(2)]
        return [each.tracking for each in waits]

    async with running(database, go, more=lambda b: b.wake_on(Packed, key="order")) as host:
        run = await host.bus.start(Go())
        await host.bus.publish(Packed("a", 1))
        await host.after(5)
        await run.retry()
        await host.after()
        await host.bus.publish(Packed("b", 1))
        assert await run.result(5) == ["a", "b"]


async def test_a_halted_run_leaves_no_lasting_listener_and_misses_no_event(database, monkeypatch):
    monkeypatch.setattr("ferrite.features.workflows.runner.MOST_SUSPENSIONS", 0)

    async def go(command: Go, flow: Flow):
        return (await flow.wait_for("packed", Packed, key=1)).tracking

    async with running(database, go, more=lambda b: b.wake_on(Packed, key="order")) as host:
        run = await host.bus.start(Go())
        await host.after()
        assert await run.status() == "failed"
        assert await database.query("SELECT id FROM ferrite.records WHERE expires_at IS NULL") == []
        await host.bus.publish(Packed("a", 1))
        await host.after()
        monkeypatch.undo()
        await run.retry()
        assert await run.result(5) == "a"


async def test_a_run_whose_handler_is_retired_stops_listening(database):
    async def go(command: Go, flow: Flow):
        return (await flow.wait_for("packed", Packed, key=1)).tracking

    async with running(database, go, more=lambda b: b.wake_on(Packed, key="order")) as host:
        run = await host.bus.start(Go())
        await host.after()
        await host.subscriptions.retire("workflows.go")
        await host.after()
        lasting = "SELECT id FROM ferrite.records WHERE expires_at IS NULL AND kind LIKE 'run%'"
        assert await database.query(lasting) == []
        await host.bus.publish(Packed("a", 1))
        await host.after()
        await run.retry()
        assert await run.result(5) == "a"
