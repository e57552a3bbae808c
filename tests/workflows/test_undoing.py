import asyncio

import pytest

from ferrite import Flow, Retry
from ferrite.workflows import Budget, RunCancelledError, RunFailedError, idempotency_key

from .kit import Effects, Go, Packed, kinds, running, until


def three_steps(effects):
    async def go(command: Go, flow: Flow):
        await flow.step("a", effects.do, "a", undo=effects.undo)
        await flow.step("plain", effects.do, "plain")
        await flow.step("b", effects.do, "b", undo=effects.undo)
        await flow.sleep("rest", command.n)
        return await flow.step("c", effects.do, "c", undo=effects.undo)

    return go


async def test_a_failed_run_is_undone_in_reverse_and_a_retry_does_that_work_again(database):
    effects = Effects()
    effects.failing["c"] = 2
    async with running(database, three_steps(effects), attempts=2) as host:
        run = await host.bus.start(Go())
        with pytest.raises(RunFailedError, match="ValueError: c"):
            await run.result(5)
        assert effects.calls == ["a", "plain", "b", "c", "c", "undo b", "undo a"]
        [letter] = await host.dead_letters.list()
        assert (letter.error, "in do" in letter.traceback) == ("c", True)
        effects.calls.clear()
        await run.retry()
        assert await run.result(5) == "c"
        assert effects.calls == ["a", "b", "c"]


async def test_a_step_that_is_done_again_after_its_undo_has_a_new_key(database):
    keys = []

    async def note(*result: None) -> None:
        keys.append(idempotency_key())

    async def go(command: Go, flow: Flow):
        await flow.step("a", note, undo=note)
        raise ValueError

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after()
        await run.retry()
        await host.after()
    assert len(set(keys)) == len(keys) == 4


async def test_cancelling_undoes_once_and_leaves_no_dead_letter(database):
    effects = Effects()
    async with running(database, three_steps(effects)) as host:
        run = await host.bus.start(Go(100))
        delayed = await host.bus.start(Go(), delay=100)
        await host.after()
        for each in (run, run, delayed):
            await each.cancel("Out of stock.")
        for each in (run, delayed):
            with pytest.raises(RunCancelledError, match="Out of stock"):
                await each.result(5)
        await run.cancel()
        await host.after(100)
        assert effects.calls == ["a", "plain", "b", "undo b", "undo a"]
        assert not await database.query("SELECT 1 FROM ferrite.deliveries")


async def test_cancelling_from_another_host_interrupts_a_step(database):
    effects = Effects()

    async def hang() -> None:
        try:
            await effects.do("hang")
            await asyncio.Event().wait()
        finally:
            await effects.do("interrupted")

    async def go(command: Go, flow: Flow):
        await flow.step("a", effects.do, "a", undo=effects.undo)
        await flow.step("hang", hang)

    async with running(database, go, poll_interval=0.05) as host, running(database) as other:
        run = await host.bus.start(Go())
        await until(lambda: "hang" in effects.calls)
        await other.bus.run(run.id).cancel()
        with pytest.raises(RunCancelledError):
            await run.result(5)
    assert effects.calls == ["a", "hang", "interrupted", "undo a"]


async def test_a_step_that_ends_as_its_run_is_cancelled_is_undone_and_is_the_last(database):
    effects = Effects()

    async def first(id: str) -> str:
        await other.bus.run(id).cancel()
        return "a"

    async def go(command: Go, flow: Flow):
        await flow.step("a", first, flow.id, undo=effects.undo)
        await flow.step("b", effects.do, "b")

    async with running(database, go, poll_interval=60) as host, running(database) as other:
        run = await host.bus.start(Go())
        with pytest.raises(RunCancelledError):
            await run.result(5)
    assert effects.calls == ["undo a"]


@pytest.mark.parametrize("why", ["cancel", "budget"])
async def test_a_step_with_an_undo_is_let_finish_so_that_it_can_be_undone(database, why):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        cancelled = asyncio.Event()

        async def charge() -> str:
            await (flow.spend(cents=2) if why == "budget" else host.bus.run(flow.id).cancel())
            cancelled.set()
            await asyncio.sleep(0.05)
            return "charge"

        async def others():
            await flow.step("first", cancelled.wait)
            await flow.step("second", effects.do, "second")

        await asyncio.gather(flow.step("charge", charge, undo=effects.undo), others())

    async with running(database, go) as host:
        run = await host.bus.start(Go(), budget={"cents": Budget(hard=1)})
        with pytest.raises(RunCancelledError):
            await run.result(5)
    assert effects.calls == ["undo charge"]


async def test_a_run_between_attempts_is_cancelled_at_once(database):
    async def go(command: Go, flow: Flow):
        raise ValueError

    def patient(builder):
        return builder.handler(go, retry=Retry(wait=1000))

    async with running(database, more=patient) as host:
        run = await host.bus.start(Go())
        await host.after()
        await run.cancel()
        with pytest.raises(RunCancelledError):
            await run.result(5)


async def test_an_undo_is_retried_and_if_it_fails_for_good_a_retry_resumes_there(database):
    effects = Effects()
    effects.failing["undo a"] = 3
    async with running(database, three_steps(effects), attempts=2) as host:
        run = await host.bus.start(Go(100))
        await host.after()
        await run.cancel()
        with pytest.raises(RunFailedError, match="undo a"):
            await run.result(5)
        assert len(await host.dead_letters.list()) == 1
        await run.retry()
        with pytest.raises(RunCancelledError):
            await run.result(5)
        assert effects.calls[3:] == ["undo b", *["undo a"] * 4]


@pytest.mark.parametrize("join", ["gather", "task group"])
async def test_every_branch_is_undone(database, join):
    effects = Effects()
    effects.failing.update({"bad": 1})

    async def go(command: Go, flow: Flow):
        done = asyncio.Event()

        async def long():
            for name in "abc":
                await flow.step(name, effects.do, name, undo=effects.undo)
            done.set()
            await flow.wait_for("never", Packed)

        async def late() -> None:
            await done.wait()
            await effects.do("bad")

        if join == "gather":
            await asyncio.gather(flow.step("bad", late), long())
        async with asyncio.TaskGroup() as group:
            group.create_task(flow.step("bad", late))
            group.create_task(long())

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        with pytest.raises(RunFailedError):
            await run.result(5)
    assert effects.calls == [*"abc", "bad", "undo c", "undo b", "undo a"]


async def test_a_step_under_way_when_its_sibling_fails_is_finished_and_undone(database):
    effects = Effects()
    effects.failing["bad"] = 1

    async def slow() -> str:
        await asyncio.sleep(0.05)
        return "slow"

    async def go(command: Go, flow: Flow):
        try:
            await asyncio.gather(
                flow.step("slow", slow, undo=effects.undo), flow.step("bad", effects.do, "bad")
            )
        except ValueError:
            if command.n:
                await flow.step("sorry", effects.do, "sorry", undo=effects.undo)
            raise

    async with running(database, go) as host:
        for n, undone in enumerate((["undo slow"], ["undo slow", "undo sorry"])):
            effects.failing["bad"], effects.calls = 1, []
            run = await host.bus.start(Go(n))
            with pytest.raises(RunFailedError, match="bad"):
                await run.result(5)
            assert sorted(each for each in effects.calls if "undo" in each) == undone


async def test_the_undo_of_a_transaction_is_one_too(database):
    async def add(db: database.Connection) -> str:
        await db.execute("INSERT INTO notes VALUES ('added')")
        return "added"

    async def remove(db: database.Connection, text: str) -> None:
        await db.execute(f"UPDATE notes SET text = 'removed' WHERE text = '{text}'")

    async def go(command: Go, flow: Flow):
        await flow.transaction("add", add, undo=remove)
        raise ValueError

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after()
        assert (await kinds(run))[-2:] == ["undone add", "failed"]
    assert await database.notes() == ["removed"]


@pytest.mark.parametrize("where", ["task", "body"])
@pytest.mark.parametrize("caught", [False, True])
async def test_a_task_group_cuts_short_no_step_that_has_an_undo(database, where, caught):
    effects, began = Effects(), asyncio.Event()

    async def slow() -> str:
        began.set()
        await asyncio.sleep(0.1)
        return await effects.do("slow")

    async def bad() -> None:
        await began.wait()
        raise ValueError("bad")

    async def go(command: Go, flow: Flow):
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(flow.step("bad", bad))
                group.create_task(flow.step("endless", asyncio.Event().wait))
                step = flow.step("slow", slow, undo=effects.undo)
                await step if where == "body" else group.create_task(step)
        except ExceptionGroup:
            if caught:
                await flow.sleep("rest", 10)
            raise

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after(10)
        assert await run.status() == "failed"
    assert effects.calls == ["slow", "undo slow"]


@pytest.mark.parametrize("where", ["task", "body"])
async def test_a_replay_starts_no_step_that_a_failed_task_group_never_reached(database, where):
    effects, began, failed = Effects(), asyncio.Event(), asyncio.Event()

    async def slow() -> str:
        began.set()
        await failed.wait()
        return await effects.do("slow")

    async def bad() -> None:
        await began.wait()
        raise ValueError("bad")

    async def go(command: Go, flow: Flow):
        async def work():
            await flow.step("slow", slow, undo=effects.undo)
            await flow.step("charge", effects.do, "charge", undo=effects.undo)

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(flow.step("bad", bad))
                await (work() if where == "body" else group.create_task(work()))
        except ExceptionGroup:
            failed.set()
        await flow.sleep("rest", 10)

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after(10)
        assert await run.status() == "completed"
    assert effects.calls == ["slow"]
