import asyncio

import pytest

from ferrite import Flow, Headers
from ferrite.workflows import (
    After,
    Budget,
    ChildFailedError,
    RunCancelledError,
    RunFailedError,
    SoftLimitReached,
)

from .kit import Effects, Go, Part, running, until


async def part(command: Part, flow: Flow) -> int:
    """Sleeps n seconds, and fails if n is negative."""
    await flow.sleep("rest", abs(command.n))
    if command.n < 0:
        raise ValueError(command.n)
    return command.n


async def statuses(host):
    return sorted(each.status for each in await host.workflows.list() if each.parent)


@pytest.mark.parametrize("source", ["list", "async iterator"])
async def test_a_fan_out_keeps_its_cap_and_replays_its_parent_once(database, source):
    passes, active, most = [], set(), 0

    async def work(n: int) -> int:
        nonlocal most
        active.add(n)
        most = max(most, len(active))
        await asyncio.sleep(0.002)
        active.remove(n)
        return n * 2

    async def double(command: Part, flow: Flow, headers: Headers) -> int:
        assert headers == {"tenant": "t"}
        return await flow.step("work", work, command.n)

    async def stream():
        passes.append("read")
        for n in range(60):
            yield Part(n)

    async def go(command: Go, flow: Flow):
        passes.append("pass")
        commands = [Part(n) for n in range(60)] if source == "list" else stream()
        done = await flow.map("parts", commands, concurrency=7)
        return list(done.results.values())

    async with running(database, go, double) as host:
        run = await host.bus.start(Go(), headers={"tenant": "t"})
        assert await run.result(20) == list(range(0, 120, 2))
    assert 1 < most <= 7
    assert passes.count("pass") <= 2
    assert passes.count("read") <= 1


async def test_children_start_before_a_slow_source_ends_and_its_failure_repeats_none(database):
    effects = Effects()
    effects.failing["source"] = 1

    async def child(command: Part, flow: Flow) -> int:
        return int(await flow.step("a", effects.do, str(command.n)))

    async def stream():
        yield Part(0)
        await until(lambda: "0" in effects.calls)
        await effects.do("source")
        yield Part(1)

    async def go(command: Go, flow: Flow):
        return list((await flow.map("parts", stream())).results.values())

    async with running(database, go, child, attempts=2) as host:
        assert await (await host.bus.start(Go())).result(20) == [0, 1]
    assert effects.calls == ["0", "source", "source", "1"]


@pytest.mark.parametrize(
    ("numbers", "options", "expected"),
    [
        ([], {}, [True, [], [], []]),
        ([1, -2, 9], {}, [False, [0], [1], [2]]),
        ([1, -2, 3, 4], {"tolerate": 0.25}, [True, [0, 2, 3], [1], []]),
        ([-1, -2, 9, 9], {"tolerate": 0.25}, [False, [], [0, 1], [2, 3]]),
        ([9, -1, 2], {"need": "any"}, [True, [2], [1], [0]]),
        ([3, 9, 1], {"need": 2}, [True, [0, 2], [], [1]]),
        ([-1, -2, 9], {"need": 2}, [False, [], [0, 1], [2]]),
        ([1, 9], {"deadline": 2, "tolerate": 1}, [True, [0], [1], []]),
    ],
)
async def test_joins(database, numbers, options, expected):
    async def go(command: Go, flow: Flow):
        try:
            ok, found = True, await flow.map("parts", map(Part, numbers), **options)
        except ChildFailedError as error:
            ok, found = False, error.outcomes
        await flow.sleep("replay", 1)
        return [ok, list(found.results), list(found.failures), found.skipped]

    async with running(database, go, part) as host:
        run = await host.bus.start(Go())
        for _ in range(5):
            await host.after(1)
        assert await run.result(5) == expected
        assert not await database.query("SELECT 1 FROM ferrite.deliveries")


async def test_retrying_a_parent_runs_only_the_children_that_did_not_succeed(database):
    effects = Effects()
    effects.failing["1"] = 1

    async def child(command: Part, flow: Flow) -> int:
        return int(await flow.step("a", effects.do, str(command.n)))

    async def go(command: Go, flow: Flow):
        done = await flow.map("parts", map(Part, range(3)), concurrency=1)
        return [*done.results.values(), await flow.child("one", Part(7))]

    async with running(database, go, child) as host:
        run = await host.bus.start(Go())
        with pytest.raises(RunFailedError, match=r"1 of 3 children of 'parts' failed.*ValueError"):
            await run.result(5)
        assert [letter.message_id for letter in await host.dead_letters.list()] == [run.id]
        await run.retry()
        assert await run.result(5) == [0, 1, 2, 7]
    assert effects.calls == list("01127")


async def test_a_graph_passes_results_on_and_skips_what_lies_behind_a_failure(database):
    async def go(command: Go, flow: Flow):
        children = {
            "sum": After(["one", "two"], lambda a, b: Part(a + b)),
            "one": Part(1),
            "two": Part(2),
            "bad": Part(-1),
            "behind": After(["one", "bad"], lambda a, b: Part(0)),
            "far behind": After("behind", Part),
        }
        done = await flow.graph("build", children, tolerate=command.n)
        return [done.results, list(done.failures), done.skipped]

    async with running(database, go, part) as host:
        strict, tolerant = [await host.bus.start(Go(n)) for n in (0, 1)]
        for _ in range(5):
            await host.after(1)
        results = {"sum": 3, "one": 1, "two": 2}
        assert await tolerant.result(5) == [results, ["bad"], ["behind", "far behind"]]
        with pytest.raises(RunFailedError, match=r"1 of 6 children.*3 succeeded"):
            await strict.result(5)


async def test_cancelling_a_parent_stops_and_undoes_its_descendants_first(database):
    effects = Effects()

    async def hang() -> None:
        await effects.do("hang")
        await asyncio.Event().wait()

    async def tree(command: Part, flow: Flow) -> int:
        await flow.step("a", effects.do, f"level {command.n}", undo=effects.undo)
        if command.n:
            await flow.map("below", [Part(command.n - 1)] * 3, concurrency=2)
        await flow.step("hang", hang)
        return 0

    async with running(database, tree) as host:
        run = await host.bus.start(Part(2))
        await until(lambda: effects.calls.count("hang") == 4)
        await run.cancel()
        with pytest.raises(RunCancelledError):
            await run.result(10)
        assert await statuses(host) == ["cancelled"] * 6
    undone = [each[-1] for each in effects.calls if each.startswith("undo")]
    assert (sorted(undone), undone[0], undone[-1]) == (list("0000112"), "0", "2")


async def test_budgets_count_descendants_warn_once_and_cancel_what_remains(database):
    warnings = []

    async def warn(event: SoftLimitReached) -> None:
        warnings.append((event.run_id, event.unit, event.limit))

    async def child(command: Part, flow: Flow) -> int:
        await flow.spend(tokens=10, cents=1)
        await flow.sleep("replay", 1)
        return 0

    async def go(command: Go, flow: Flow):
        await flow.step("own", lambda: flow.spend(tokens=5))
        await flow.map("parts", map(Part, range(command.n)), concurrency=1)

    budget = {"tokens": Budget(soft=15, hard=25)}
    async with running(database, go, child, warn) as host:
        within, over = [await host.bus.start(Go(n), id=n, budget=budget) for n in (2, 9)]
        for _ in range(4):
            await host.after(1)
        await within.result(5)
        with pytest.raises(RunCancelledError, match="35 tokens, over its budget of 25"):
            await over.result(5)
        assert await within.usage() == {"tokens": 25, "cents": 2}
        assert await statuses(host) == ["cancelled", *["completed"] * 4]
    assert sorted(warnings) == [("2", "tokens", 15), ("9", "tokens", 15)]


async def test_children_go_on_while_their_parent_is_stopped_by_a_bad_deploy(database):
    deployed = ["good"]

    async def go(command: Go, flow: Flow):
        await (flow.step("a", asyncio.sleep, 0) if deployed == ["good"] else flow.sleep("a", 0))
        done = await flow.graph("parts", {"quick": Part(1), "slow": Part(5)})
        return done.results

    async with running(database, go, part) as host:
        run = await host.bus.start(Go())
        await host.after()
        deployed[:] = ["bad"]
        await host.after(1)
        assert await run.status() == "failed"
        deployed[:] = ["good"]
        await run.retry()
        await host.after(4)
        assert await run.result(5) == {"quick": 1, "slow": 5}
        assert await statuses(host) == ["completed"] * 2
