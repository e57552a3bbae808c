import asyncio
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID, uuid4

import pytest

from ferrite import (
    Command,
    EncodingError,
    Envelope,
    Next,
    Publish,
    Retry,
    Saga,
    SagaCompletedError,
    SagaNotStartedError,
    Send,
)
from ferrite.features.sagas.listing import list_sagas
from ferrite.testing import ManualClock
from tests.durability.kit import until

from .kit import Add, Close, Opened, Read, Runs, Tab, running, settle, start, tabs


async def test_each_key_has_its_own_state_which_outlives_the_host(database):
    async with tabs(database.builder()).build() as host:
        await start(host, "a", "b")
        assert await host.bus.invoke(Add("a", 2)) == 2
        await host.bus.send(Add("b", 5))
        await settle(host)
    async with tabs(database.builder()).build() as host:
        assert await host.bus.invoke(Read("a")) == Tab(2, ["started"])
        assert await host.bus.invoke(Read("b")) == Tab(5, ["started"])


async def test_a_failed_attempt_saves_nothing_even_if_middleware_hides_it(database):
    async def hide(envelope: Envelope, call_next: Next):
        try:
            return await call_next(envelope)
        except ValueError:
            if envelope.message.amount == -1:
                raise
            return 0

    async with tabs(database.builder()).middleware(hide, only=Add).build() as host:
        await start(host, "a")
        with pytest.raises(ValueError, match="negative"):
            await host.bus.invoke(Add("a", -1))
        assert await host.bus.invoke(Add("a", -2)) == 0
        assert await host.bus.invoke(Add("a", 3)) == 3


async def test_state_that_cannot_be_stored_takes_the_handlers_writes_with_it(database):
    async def add(command: Add, db: database.Connection, saga: Saga[Tab]) -> int:
        await db.execute(f"INSERT INTO notes VALUES ('{command.amount}')")
        saga.state.total = command.amount or object()
        return 0

    async with tabs(database.builder(), add=add).build() as host:
        await start(host, "a")
        await host.bus.invoke(Add("a", 7))
        with pytest.raises(EncodingError, match=r"Tab\.total"):
            await host.bus.invoke(Add("a", 0))
        assert (await host.bus.invoke(Read("a"))).total == 7
    assert await database.notes() == ["7"]


async def test_a_timeout_fires_when_due_and_is_ignored_after_completion(database):
    clock, runs = ManualClock(), Runs()
    async with tabs(database.builder(), runs).clock(clock).build() as host:
        await host.bus.publish(Opened("late", close_after=60))
        await host.bus.publish(Opened("prompt", close_after=60))
        await settle(host)
        await host.bus.invoke(Close("prompt"))
        await clock.advance(60)
        await settle(host)
        assert runs[2:] == [Close("prompt"), Close("late")]


async def test_a_completed_saga_takes_no_more_messages_but_can_be_queried(database):
    runs = Runs()
    async with tabs(database.builder(), runs).build() as host:
        await start(host, "a")
        await host.bus.invoke(Close("a"))
        await host.bus.send(Add("a"))
        await start(host, "a")
        assert await host.bus.invoke(Close("a")) is None
        with pytest.raises(SagaCompletedError, match="Add has no reply"):
            await host.bus.invoke(Add("a"))
        assert await host.bus.invoke(Read("a")) == Tab(0, ["started", "closed"])
    assert runs == [Opened("a"), Close("a")]


async def test_only_completed_sagas_are_pruned_and_their_timeouts_stay_ignored(database):
    clock, runs, store = ManualClock(), Runs(), database.store()
    builder = tabs(database.builder().message_store(store), runs, retention=timedelta(days=1))
    async with builder.clock(clock).retry(Retry(1)).build() as host:
        await host.bus.publish(Opened("done", close_after=timedelta(days=9).total_seconds()))
        await start(host, "active")
        await host.bus.invoke(Close("done"))
        await clock.advance(timedelta(days=2))
        async with asyncio.timeout(10):
            while [each.id for each in await list_sagas(store)] != ["active"]:
                await clock.advance(30)
        await clock.advance(timedelta(days=9))
        await settle(host)
    assert runs.count(Close("done")) == 1


async def test_an_early_message_waits_minutes_for_the_start(database):
    clock = ManualClock()
    async with tabs(database.builder()).clock(clock).build() as host:
        await host.bus.send(Add("a", 4))
        for _ in range(10):
            await settle(host)
            await clock.advance(60)
        await start(host, "a")
        await clock.advance(60)
        await settle(host)
        assert (await host.bus.invoke(Read("a"))).total == 4


async def test_a_message_whose_saga_never_starts_is_a_dead_letter_to_replay(database):
    async with tabs(database.builder()).retry(Retry(3, wait=0)).build() as host:
        await host.bus.send(Add("a", 4))
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
        assert (letter.error_type, letter.attempts) == ("SagaNotStartedError", 3)
        await host.bus.publish(Opened("a"))
        await host.bus.wait_until_settled()
        await host.dead_letters.replay(letter.id)
        await settle(host)
        assert (await host.bus.invoke(Read("a"))).total == 4


async def test_invoke_before_the_start_fails_at_once(database):
    async with tabs(database.builder()).build() as host:
        with pytest.raises(SagaNotStartedError, match=r"'tab\.v1'.*'a'.*started_by="):
            await host.bus.invoke(Add("a"))


@dataclass(frozen=True)
class Touch(Command[str], name="tab.touch"):
    parts: list[UUID | int | str | None]


async def test_a_key_function_may_give_a_str_an_int_or_a_uuid(database):
    def touch(command: Touch, saga: Saga[Tab]) -> str:
        saga.state.total += 1
        return f"{saga.id} {saga.state.total}"

    builder = database.builder().handler(touch)
    builder.saga(Tab, name="tab.v1", key=lambda message: message.parts[0], started_by=Touch)
    async with builder.build() as host:
        for key in (0, uuid4(), "'; DROP TABLE notes; -- é"):
            assert await host.bus.invoke(Touch([key])) == f"{key} 1"
            assert await host.bus.invoke(Touch([str(key)])) == f"{key} 2"
        await host.bus.send(Touch([None]))
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
        assert letter.attempts == 1
        assert "The key of saga 'tab.v1' in Touch must be a str, int or UUID" in letter.error


async def test_listing_pages_through_sagas_with_their_state(database):
    @dataclass
    class Other:
        touched: bool = True

    async def touch(command: Touch, saga: Saga[Other]) -> str:
        return ""

    store = database.store()
    builder = tabs(database.builder().message_store(store)).handler(touch)
    builder.saga(Other, name="tab", key=lambda message: message.parts[0], started_by=Touch)
    async with running(builder) as [host]:
        await start(host, "b", "a")
        await host.bus.invoke(Close("b"))
        await host.bus.invoke(Touch(["z"]))
        await host.bus.invoke(Read("a"))

        async def listed(**where):
            return [(each.name, each.id) for each in await list_sagas(store, **where)]

        assert await listed(limit=2) == [("tab", "z"), ("tab.v1", "a")]
        assert await listed(after=("tab.v1", "a")) == [("tab.v1", "b")]
        assert await listed(name="tab") == [("tab", "z")]
        assert await listed(status="completed") == [("tab.v1", "b")]
        [tab] = await list_sagas(store, name="tab.v1", status="active")
        assert (tab.state, tab.version) == ({"total": 0, "log": ["started"]}, 1)


async def test_a_completed_saga_ignores_a_command_that_was_sent_in_memory(database):
    async def add(command: Add, saga: Saga[Tab]) -> int:
        raise AssertionError

    builder = tabs(database.builder(), add=add).queue("default", durable=False)
    async with builder.retry(Retry(1)).build() as host:
        await start(host, "a")
        await host.bus.invoke(Close("a"))
        await host.bus.send(Add("a"))
        await settle(host)


async def test_what_follows_from_a_pruned_sagas_delayed_message_can_start_it_again(database):
    clock, runs = ManualClock(), Runs()

    @dataclass(frozen=True)
    class Remind(Command, name="tab.remind"):
        tab: str

    async def add(command: Add, saga: Saga[Tab]) -> tuple[int, Send[Remind]]:
        saga.complete()
        return 0, Send(Remind(command.tab), delay=3600)

    async def remind(command: Remind) -> Publish[Opened]:
        return Publish(Opened(command.tab))

    async def pruned():
        return not await database.count("ferrite.records WHERE kind = 'saga:tab.v1'")

    builder = tabs(database.builder(), runs, add=add, retention=60).handler(remind)
    async with builder.clock(clock).build() as host:
        await start(host, "a")
        await host.bus.invoke(Add("a"))
        await clock.advance(120)
        await until(pruned)
        await clock.advance(3600)
        await settle(host)
    assert runs == [Opened("a"), Opened("a")]
