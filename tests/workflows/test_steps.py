import asyncio
import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from ferrite import Bus, Command, Envelope, Flow, Next, NotFoundError, Publish, Retry, WiringError
from ferrite.workflows import ReplayError, RunFailedError, RunStateError, idempotency_key

from .kit import Effects, Go, Packed, Part, kinds, running, until


@dataclass(frozen=True)
class Charge:
    amount: Decimal
    at: datetime
    proof: bytes


@dataclass(frozen=True)
class Pay(Command[Charge], name="workflows.pay"):
    pass


CHARGE = Charge(Decimal("0.10"), datetime(2027, 1, 1, tzinfo=UTC), b"\x00\xff")


class Declined(Exception):
    def __init__(self, code, *, card):
        super().__init__(f"declined {code}")
        self.card = card


async def test_results_keep_their_types_across_a_replay_and_on_another_host(database):
    calls = []

    def charge() -> Charge:
        calls.append(threading.current_thread())
        return CHARGE

    async def pay(command: Pay, flow: Flow) -> Charge:
        charged = await flow.step("charge", charge)
        await flow.sleep("rest", 60)
        return charged

    async with running(database, pay) as host, running(database) as other:
        run = await other.bus.start(Pay(), id="p")
        await host.after(60)
        assert await run.result(5) == await other.bus.run("p").result(5) == CHARGE
        assert await kinds(run) == [
            "started workflows.pay", "step charge", "sleep rest", "woke rest", "completed",
        ]  # fmt: skip
    assert len(calls) == 1
    assert calls[0] is not threading.current_thread()


async def test_one_id_is_one_run(database):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        return await flow.step("a", effects.do, str(command.n))

    async def part(command: Part, flow: Flow) -> int:
        return 0

    async with running(database, go, part) as host:
        runs = await asyncio.gather(*(host.bus.start(Go(n), id="same") for n in range(5)))
        assert len({await run.result(5) for run in runs}) == 1
        await host.bus.start(Go(9), id="same")
        await host.bus.send(Go(9), id="same")
        await host.after()
        assert len(effects.calls) == 1
        with pytest.raises(RunStateError, match=r"belongs to a run of workflows\.go"):
            await host.bus.start(Part(1), id="same")
        with pytest.raises(NotFoundError, match="other"):
            await host.bus.run("other").status()


async def test_sent_commands_and_published_events_are_runs_too(database):
    async def go(command: Go, flow: Flow):
        await flow.sleep("rest", 1)
        return command.n

    async def follow(event: Packed, flow: Flow) -> None:
        await flow.sleep("rest", 1)

    async with running(database, go, follow) as host:
        id = await host.bus.send(Go(4))
        await host.bus.publish(Packed("t"))
        await host.after(1)
        assert await host.bus.run(id).result(5) == 4
        assert [each.status for each in await host.workflows.list()] == ["completed"] * 2
        with pytest.raises(WiringError, match=r"bus\.start"):
            await host.bus.invoke(Go())


async def test_a_repeated_name_is_numbered_and_has_a_key_of_its_own(database):
    keys = []

    async def flaky() -> int:
        keys.append(idempotency_key())
        if len(keys) == 2:
            raise ValueError
        return len(keys)

    async def go(command: Go, flow: Flow):
        return [await flow.step("a", flaky) for _ in range(3)]

    async with running(database, go, attempts=2) as host:
        run = await host.bus.start(Go())
        assert await run.result(5) == [1, 3, 4]
        assert [k for k in await kinds(run) if k[:4] == "step"] == [
            "step a",
            "step a#2",
            "step a#3",
        ]
    assert keys[1] == keys[2]
    assert len(set(keys)) == 3


async def test_a_steps_own_rule_waits_durably_and_is_final(database):
    effects = Effects()
    effects.failing["a"] = 3

    async def go(command: Go, flow: Flow):
        return await flow.step("a", effects.do, "a", retry=Retry(3, wait=100))

    async with running(database, go, attempts=5) as host:
        run = await host.bus.start(Go())
        await host.after(99)
        assert (effects.calls, await run.status()) == (["a"], "waiting")
        await host.after(1)
        await host.after(100)
        with pytest.raises(RunFailedError, match="ValueError: a") as caught:
            await run.result(5)
        assert type(caught.value.__cause__) is ValueError
        assert len(effects.calls) == 3
        await run.retry()
        assert await run.result(5) == "a"


@pytest.mark.parametrize("how", ["retry", "replay", "discard and retry"])
async def test_a_failed_run_goes_on_from_its_last_checkpoint(database, how):
    effects = Effects()
    effects.failing["b"] = 2

    async def go(command: Go, flow: Flow):
        return [await flow.step(name, effects.do, name) for name in "ab"]

    async with running(database, go, attempts=2) as host:
        run = await host.bus.start(Go(), key="k")
        with pytest.raises(RunFailedError):
            await run.result(5)
        [letter] = await host.dead_letters.list()
        assert (letter.message_id, letter.error_type, letter.attempts) == (run.id, "ValueError", 2)
        if how == "replay":
            await host.dead_letters.replay(letter.id)
            await host.after()
        else:
            if how != "retry":
                await host.dead_letters.discard(letter.id)
            await run.retry()
        assert await run.result(5) == ["a", "b"]
        assert effects.calls == ["a", "b", "b", "b"]
        assert not await host.dead_letters.list()
        with pytest.raises(RunStateError, match="completed"):
            await run.retry()


async def test_a_caught_failure_is_raised_again_by_a_replay(database):
    effects, seen = Effects(), []
    effects.failing["last"] = 1

    async def charge() -> None:
        await effects.do("charge")
        raise Declined(51, card="visa")

    async def go(command: Go, flow: Flow):
        try:
            await flow.step("charge", charge)
        except Declined as error:
            seen.append((str(error), error.card))
            await flow.step("invoice", effects.do, "invoice")
        await flow.sleep("rest", 1)
        await flow.step("last", effects.do, "last")

    async with running(database, go, attempts=2) as host:
        run = await host.bus.start(Go())
        await host.after(1)
        await run.result(5)
    assert effects.calls == ["charge", "invoice", "last", "last"]
    assert seen == [("declined 51", "visa")] * 3


async def test_parallel_steps_that_finish_in_another_order_keep_their_results(database):
    passes, done = [], {name: asyncio.Event() for name in "ab"}

    async def work(name: str, after: str | None) -> str:
        if after:
            await done[after].wait()
        done[name].set()
        return name

    async def go(command: Go, flow: Flow):
        for _ in range(2):
            found = await asyncio.gather(
                flow.step("a", work, "a", "b"), flow.step("b", work, "b", None)
            )
            passes.append(found)
        await flow.sleep("rest", 1)

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after(1)
        await run.result(5)
        assert (await kinds(run))[1:3] == ["step b", "step a"]
    assert passes == [["a", "b"]] * 4


@pytest.mark.parametrize("shape", ["together", "branches"])
async def test_one_name_from_two_branches_is_an_error(database, shape):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        async def branch(name, pause):
            await flow.step(name, asyncio.sleep, pause)
            await flow.step("same", effects.do, name)

        if shape == "together":
            await asyncio.gather(*[flow.step("same", effects.do, name) for name in "ab"])
        else:
            await asyncio.gather(branch("a", 0), branch("b", 0.05))

    async with running(database, go, attempts=3) as host:
        run = await host.bus.start(Go())
        with pytest.raises(RunFailedError, match="'same' is used by two branches"):
            await run.result(5)


async def test_branches_that_follow_each_other_may_share_names(database):
    effects = Effects()

    async def go(command: Go, flow: Flow):
        async def branch(name, round):
            return await flow.step(name, effects.do, f"{name}{round}")

        found = [await asyncio.gather(branch("a", n), branch("b", n)) for n in range(2)]
        await flow.sleep("rest", 1)
        return [*found, await branch("a", 2)]

    async with running(database, go) as host:
        run = await host.bus.start(Go())
        await host.after(1)
        assert await run.result(5) == [["a0", "b0"], ["a1", "b1"], "a2"]
    assert len(effects.calls) == 5


async def test_a_transaction_commits_with_its_checkpoint_whatever_comes_between(database):
    tries, signalled = [], asyncio.Event()

    async def write(db: database.Connection, text: str) -> str:
        await db.execute(f"INSERT INTO notes VALUES ('{text}')")
        tries.append(text)
        if tries == ["a"]:
            raise ValueError
        return text

    async def go(command: Go, flow: Flow):
        await flow.transaction("a", write, "a")
        await signalled.wait()
        # Each of these commits finds that another has changed the run.
        await asyncio.gather(
            *(flow.transaction(name, write, name) for name in "bcd"),
            flow.step("e", asyncio.sleep, 0),
        )
        await flow.sleep("rest", 1)

    async with running(database, go, attempts=2) as host, running(database) as other:
        run = await host.bus.start(Go())
        await until(database.notes)
        await other.bus.run(run.id).signal(Packed("x"))
        signalled.set()
        await host.after(1)
        await run.result(5)
    assert await database.notes() == list("abcd")
    assert sorted(tries) == list("aabcd")


async def test_what_a_workflow_sends_leaves_once(database):
    heard, invoked, effects = [], [], Effects()
    effects.failing["inside"] = 1

    async def hear(event: Packed) -> None:
        heard.append(event.tracking)

    async def part(command: Part, db: database.Connection) -> int:
        invoked.append(command.n)
        await db.execute(f"INSERT INTO notes VALUES ('{command.n}')")
        return command.n * 2

    async def go(command: Go, flow: Flow, bus: Bus):
        async def inside() -> None:
            await bus.publish(Packed("inside"))
            await bus.invoke(Part(1))
            await effects.do("inside")

        await bus.publish(Packed("first"))
        await bus.publish(Packed("second"))
        doubled = await bus.invoke(Part(2))
        await flow.step("inside", inside)
        await flow.sleep("rest", 1)
        return doubled, Publish(Packed("last"))

    async with running(database, go, hear, part, attempts=2) as host:
        run = await host.bus.start(Go())
        await host.after()
        assert sorted(heard) == ["first", "inside", "second"]
        await host.after(1)
        assert await run.result(5) == 4
    assert sorted(heard) == ["first", "inside", "last", "second"]
    assert (invoked, await database.notes()) == ([2, 1, 1], ["1", "2"])


async def test_a_start_is_part_of_its_handlers_or_callers_transaction(database):
    async def go(command: Go, flow: Flow):
        return (await flow.wait_for("packed", Packed)).tracking

    async def part(command: Part, bus: Bus, db: database.Connection) -> int:
        for _ in range(2):
            run = await bus.start(Go(), id=f"inner {command.n}")
        await run.signal(Packed("inner"))
        return 1 // command.n

    async with running(database, go, part) as host:
        with pytest.raises(ZeroDivisionError):
            await host.bus.invoke(Part(0))
        await host.bus.invoke(Part(1))
        connection = await database.connect()
        try:
            for id, ending in (("lost", "ROLLBACK"), ("kept", "COMMIT")):
                await connection.execute("BEGIN")
                await host.bus.start(Go(), id="inner 1", transaction=connection)
                run = await host.bus.start(Go(), id=id, transaction=connection)
                await run.signal(Packed(id), transaction=connection)
                await connection.execute(ending)
        finally:
            await connection.close()
        assert await run.result(10) == "kept"
        await host.after()
        runs = await host.workflows.list()
        assert [(each.id, each.result) for each in runs] == [("inner 1", "inner"), ("kept", "kept")]


async def test_middleware_cannot_swallow_a_suspension(database):
    async def forgive(envelope: Envelope, call_next: Next):
        try:
            return await call_next(envelope)
        except Exception:
            return "forgiven"

    async def go(command: Go, flow: Flow):
        await flow.sleep("rest", 1)
        return "rested"

    async with running(database, go, more=lambda builder: builder.middleware(forgive)) as host:
        run = await host.bus.start(Go())
        await host.after(1)
        assert await run.result(5) == "rested"


@pytest.mark.parametrize("stored", ["text", None])
async def test_a_result_that_no_longer_fits_stops_the_run_and_undoes_nothing(database, stored):
    effects = Effects()

    async def old() -> str | None:
        return stored

    async def new() -> Charge:
        return CHARGE

    def workflow(fn):
        async def go(command: Go, flow: Flow):
            await flow.step("first", effects.do, "first", undo=effects.undo)
            try:
                await flow.step("charge", fn)
            except Exception:
                return "swallowed"
            return (await flow.wait_for("packed", Packed)).tracking

        return go

    async with running(database, workflow(old)) as host:
        await host.bus.start(Go(), id="r")
        await host.after()
    async with running(database, workflow(new), attempts=3) as host:
        await host.bus.run("r").signal(Packed("t"))
        with pytest.raises(RunFailedError, match=r"'charge'.*no longer fits") as caught:
            await host.bus.run("r").result(5)
        assert isinstance(caught.value.__cause__, ReplayError)
        assert [letter.attempts for letter in await host.dead_letters.list()] == [1]
    async with running(database, workflow(old)) as host:
        await host.bus.run("r").retry()
        assert await host.bus.run("r").result(5) == "t"
    assert effects.calls == ["first"]


async def test_a_result_that_would_change_is_refused_by_name(database):
    async def go(command: Go, flow: Flow):
        await flow.step("untyped", lambda: CHARGE)

    async with running(database, go, attempts=3) as host:
        run = await host.bus.start(Go())
        with pytest.raises(RunFailedError, match=r"step 'untyped' must fit .* as on a lambda"):
            await run.result(5)
