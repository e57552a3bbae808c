"""A workflow's code changes with runs in flight."""

import asyncio

import pytest

from ferrite import Bus, Flow
from ferrite.workflows import RunFailedError

from .kit import Effects, Go, Packed, running, until


def hearing(heard):
    async def hear(event: Packed) -> None:
        heard.append(event.tracking)

    return hear


@pytest.mark.parametrize("changed", ["ab", "b", ""], ids=["added", "renamed", "removed"])
async def test_a_send_that_follows_another_call_is_not_made_again(database, changed):
    effects, heard, steps = Effects(), [], "a"
    effects.failing["last"] = 1

    async def go(command: Go, flow: Flow, bus: Bus):
        for name in steps:
            await flow.step(name, effects.do, name)
        await bus.publish(Packed("first"))
        await flow.step("last", effects.do, "last")
        await bus.publish(Packed("second"))

    async with running(database, go, hearing(heard)) as host:
        run = await host.bus.start(Go())
        await host.after()
        steps = changed
        for _ in range(2):
            await run.retry()
            with pytest.raises(RunFailedError, match=r"ReplayError.*'a#workflows.packed'"):
                await run.result(5)
        steps = "a"
        await run.retry()
        await host.after()
        assert await run.status() == "completed"
    assert heard == ["first", "second"]


@pytest.mark.parametrize("attempts", [1, 2], ids=["undone", "retried"])
async def test_a_send_on_a_path_that_a_retry_leaves_stops_nothing(database, attempts):
    effects, heard = Effects(), []
    effects.failing["pay"] = 1

    async def count() -> int:
        return len(effects.calls)

    async def go(command: Go, flow: Flow, bus: Bus):
        if not await flow.step("count", count, undo=effects.undo):
            await bus.publish(Packed("new"))
        try:
            await flow.step("pay", effects.do, "pay")
        except ValueError:
            await bus.publish(Packed("sorry"))
            raise
        await flow.step("ship", effects.do, "ship")
        await bus.publish(Packed("shipped"))

    async with running(database, go, hearing(heard), attempts=attempts) as host:
        run = await host.bus.start(Go())
        await host.after()
        if attempts == 1:
            await run.retry()
            await host.after()
        assert await run.status() == "completed"
    assert sorted(heard) == ["new", "shipped", "sorry"]


async def test_a_send_that_a_branch_has_yet_to_replay_stops_nothing(database):
    effects, heard = Effects(), []

    async def go(command: Go, flow: Flow, bus: Bus):
        async def branch():
            for name in "abc":
                await flow.step(name, effects.do, name)
            await bus.publish(Packed("branch"))

        both = asyncio.gather(branch())
        await flow.sleep("rest", 10)
        await bus.publish(Packed("main"))
        await both

    async with running(database, go, hearing(heard)) as host:
        await host.bus.start(Go())
        await host.after(10)
    assert heard == ["branch", "main"]


async def test_a_send_that_a_failing_task_group_keeps_a_replay_from_stops_nothing(database):
    effects, heard = Effects(), []

    async def bad() -> None:
        await until(lambda: heard)
        raise ValueError("bad")

    async def go(command: Go, flow: Flow, bus: Bus):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(flow.step("bad", bad))
                for name in "abc":
                    await asyncio.gather(flow.step(name, effects.do, name))
                await bus.publish(Packed("inside"))
        except ExceptionGroup:
            await flow.sleep("rest", 10)
        await bus.publish(Packed("after"))

    async with running(database, go, hearing(heard)) as host:
        run = await host.bus.start(Go())
        await host.after(10)
        await run.result(5)
    assert heard == ["inside", "after"]


@pytest.mark.parametrize("fails", [False, True], ids=["completed", "undone"])
async def test_sends_after_a_failed_task_group_leave_once_wherever_a_replay_is_cut(database, fails):
    effects, heard = Effects(), []

    async def bad(round: int) -> None:
        await until(lambda: f"c{round}" in effects.calls and f"inside{round}" in heard)
        raise ValueError("bad")

    async def go(command: Go, flow: Flow, bus: Bus):
        for round in range(2):
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(flow.step("bad", bad, round))
                    for name in (f"{letter}{round}" for letter in "abc"):
                        await asyncio.gather(flow.step(name, effects.do, name))
                    await bus.publish(Packed(f"inside{round}"))
            except ExceptionGroup:
                await bus.publish(Packed(f"sorry{round}"))
            await bus.publish(Packed(f"next{round}"))
            await flow.step("book", effects.do, "book", undo=effects.undo)
            await flow.sleep("rest", 10)
        await bus.publish(Packed("end"))
        if fails:
            raise ValueError("late")

    async with running(database, go, hearing(heard)) as host:
        run = await host.bus.start(Go())
        await host.after(10)
        await host.after(10)
        assert await run.status() == ("failed" if fails else "completed")
    expected = [f"{word}{round}" for word in ("inside", "sorry", "next") for round in range(2)]
    assert sorted(heard) == sorted([*expected, "end"])
    assert effects.calls.count("undo book") == 2 * fails
