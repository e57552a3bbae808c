"""Crashes and zombies, with real processes, and deploys."""

import asyncio
import itertools
import multiprocessing
import os
import signal
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest

from ferrite import Command, Event, Flow, PutOff
from ferrite.workflows import RunFailedError

from . import victim
from .kit import Effects, Go, Packed, running, until

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [victim.__name__, "tests.durability.conftest", "ferrite.workflows"]
)


@asynccontextmanager
async def worker(*args):
    process = PROCESSES.Process(target=victim.work, args=args)
    process.start()
    try:
        yield process
        await until(lambda: not process.is_alive())
    finally:
        process.kill()
        process.join()


@asynccontextmanager
async def started(database, log, order):
    host = victim.build(database, log, database.store())
    log.touch()
    await host.start(consume=False)
    try:
        run = await host.bus.start(order, id="r")
        await run.signal(Packed("TRK"))
        yield run
    finally:
        await host.stop()


@pytest.mark.parametrize("fails", [False, True], ids=["completing", "undoing"])
async def test_a_kill_on_either_side_of_every_checkpoint_repeats_no_stored_step(
    database, tmp_path, fails
):
    log, kills = tmp_path / "log", 0
    async with started(database, log, victim.Order(fails)) as run:
        for accident in itertools.cycle(("before", "after")):
            stored = {each.name for each in await run.history() if each.kind == "step"}
            calls = len(log.read_text().split())
            async with worker(database, log, accident) as process:
                pass
            assert not stored & set(log.read_text().split()[calls:])
            if process.exitcode != -signal.SIGKILL:
                break
            kills += 1
        assert process.exitcode == 0
        assert kills >= (12 if fails else 20)
        calls = list(dict.fromkeys(log.read_text().split()))
        if fails:
            with pytest.raises(RunFailedError, match="ValueError"):
                await run.result(1)
            assert calls == ["charge", "reserve", "reserve#undo", "charge#undo"]
        else:
            assert await run.result(1) == "charge TRK 2 ship 1"
            assert await database.notes() == ["booked", "told"]


async def test_a_zombie_cannot_store_a_step_or_go_on_to_the_next(database, tmp_path):
    log = tmp_path / "log"
    async with (
        started(database, log, victim.Order()) as run,
        worker(database, log, "freeze") as zombie,
    ):
        await until(lambda: "ship" in log.read_text())
        async with worker(database, log, None):
            pass
        history = await run.history()
        os.kill(zombie.pid, signal.SIGCONT)
        await until(lambda: not zombie.is_alive())
        assert await run.history() == history
        assert await run.result(1) == "charge TRK 2 ship 1"
    assert await database.notes() == ["booked", "told"]


async def test_a_step_that_keeps_killing_its_host_fails_the_run(database, tmp_path):
    log = tmp_path / "log"
    async with started(database, log, victim.Order()) as run:
        for _ in range(5):
            async with worker(database, log, "poison"):
                pass
        with pytest.raises(RunFailedError, match="ProcessDiedError"):
            await run.result(1)
        await run.retry()
        async with worker(database, log, None):
            pass
        assert await run.result(1) == "charge TRK 2 ship 1"
    assert log.read_text().split() == ["charge", *["ship"] * 5]


async def test_a_pass_whose_lease_was_taken_cannot_store_even_if_the_run_is_unchanged(database):
    effects = Effects()

    async def overtaken() -> None:
        await effects.do("a")
        if len(effects.calls) == 1:
            await database.query("UPDATE ferrite.deliveries SET fence = fence + 1, lease_until = 0")

    async def go(command: Go, flow: Flow):
        await flow.step("a", overtaken)
        await flow.step("b", effects.do, "b")

    async with running(database, go, poll_interval=0.02) as host:
        await (await host.bus.start(Go())).result(10)
    assert effects.calls == ["a", "a", "b"]


async def test_a_stop_in_a_step_hands_the_run_on_with_nothing_undone(database):
    effects = Effects()

    async def slow() -> str:
        await effects.do("slow")
        if effects.calls.count("slow") == 1:
            await asyncio.Event().wait()
        return "slow"

    async def go(command: Go, flow: Flow):
        await flow.step("a", effects.do, "a", undo=effects.undo)
        return await flow.step("slow", slow, undo=effects.undo)

    async with running(database, go) as host:
        await host.bus.start(Go(), id="r")
        await until(lambda: "slow" in effects.calls)
        await host.stop(timeout=0)
    async with running(database, go) as host:
        assert await host.bus.run("r").result(10) == "slow"
    assert effects.calls == ["a", "slow", "slow"]


async def test_a_run_outlives_renames_and_added_moved_or_removed_steps(database):
    @dataclass(frozen=True)
    class Begin(Command[list[str]], name="workflows.begin", aliases=["workflows.go"]):
        n: int

    @dataclass(frozen=True)
    class Boxed(Event, name="workflows.boxed", aliases=["workflows.packed"]):
        tracking: str
        weight: int = 0

    effects = Effects()

    async def old(command: Go, flow: Flow):
        for name in ("a", "gone", "b"):
            await flow.step(name, effects.do, name)
        await flow.wait_for("packed", Packed)

    async def new(command: Begin, flow: Flow) -> list[str]:
        found = [await flow.step(name, effects.do, name) for name in ("b", "added", "a")]
        return [*found, (await flow.wait_for("packed", Boxed)).tracking]

    async with running(database, old) as host:
        await host.bus.start(Go(), id="r")
        await host.after()
    # A host that lacks the workflow leaves it alone.
    async with running(database, new) as host, running(database) as api:
        await api.bus.run("r").signal(Packed("t"))
        assert await host.bus.run("r").result(10) == ["b", "added", "a", "t"]
    assert effects.calls == ["a", "gone", "b", "added"]


@pytest.mark.parametrize("change", ["kind", "undo"])
async def test_a_history_that_the_code_contradicts_stops_the_run(database, change):
    effects = Effects()

    async def old(command: Go, flow: Flow):
        await flow.step("a", effects.do, "a", undo=effects.undo)
        await flow.wait_for("packed", Packed)

    async def new(command: Go, flow: Flow):
        await flow.sleep("a" if change == "kind" else "other", 1)

    async with running(database, old) as host:
        await host.bus.start(Go(), id="r")
        await host.after()
    async with running(database, new) as host:
        run = host.bus.run("r")
        await (run.signal(Packed("t")) if change == "kind" else run.cancel())
        with pytest.raises(RunFailedError, match=r"was a step, and is now a sleep|to be undone"):
            await run.result(10)
    assert effects.calls == ["a"]


async def test_a_run_that_has_stored_a_step_outlives_its_messages_expiry(database):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        await flow.step("charge", effects.do, "charge", undo=effects.undo)
        await flow.sleep("rest", 10)
        await flow.step("ship", effects.do, "ship")

    async with running(database, go) as host:
        await host.bus.send(Go(), expires_in=5)
        await host.after(10)
    assert effects.calls == ["charge", "ship"]


async def test_a_run_whose_delivery_expires_is_failed_and_can_be_retried(database):
    waits = [PutOff(10)]

    async def go(command: Go, flow: Flow):
        if waits:
            raise waits.pop()
        return "rested"

    async with running(database, go) as host:
        run = host.bus.run(await host.bus.send(Go(), expires_in=5))
        await host.after(10)
        with pytest.raises(RunFailedError, match="expired"):
            await run.result(10)
        await run.retry()
        assert await run.result(10) == "rested"
