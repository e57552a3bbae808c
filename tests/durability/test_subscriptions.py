"""Subscriptions in the store: producers, deploys, renames and retirement."""

from dataclasses import dataclass

import pytest

from ferrite import Event, NoHandlerError, NotFoundError, WiringError
from ferrite.testing import ManualClock
from tests.durability.kit import Write, Written, listener, until, writer


@dataclass(frozen=True)
class Old(Event, name="deploys.old"):
    text: str


@dataclass(frozen=True)
class New(Event, name="deploys.new", aliases=["deploys.old"]):
    text: str


async def declare(builder):
    async with builder.build():
        pass


async def addresses(host):
    return [each.address for each in await host.subscriptions.list()]


async def test_a_producer_reaches_handlers_that_came_after_it_started(database):
    heard = []
    worker = database.builder().handler(writer(database)).handler(listener(heard))
    async with database.builder().build() as producer:
        await producer.bus.publish(Written("before anyone subscribed"))
        with pytest.raises(NoHandlerError):
            await producer.bus.send(Write("nowhere"))
        await declare(worker)
        await producer.bus.publish(Written("a"))
        await producer.bus.send(Write("b"))
        async with worker.build() as host:
            await host.bus.wait_until_settled()
    assert sorted(heard) == ["a", "b"]


async def test_an_old_replicas_cascades_wait_visibly_for_a_new_subscriber(database):
    old, new = [], []

    def first_version():
        return database.builder().handler(writer(database)).handler(listener(old), name="old")

    async with first_version().build() as host:
        await declare(first_version().handler(listener(new), name="new"))
        await host.bus.send(Write("a"))
        await until(lambda: old)
        with pytest.raises(TimeoutError, match=r"kit\.written for new"):
            await host.bus.wait_until_settled(0.5)
    async with first_version().handler(listener(new), name="new").build() as host:
        await host.bus.wait_until_settled()
    assert old == new == await database.notes() == ["a"]


async def test_a_renamed_class_and_handler_get_each_message_once(database):
    heard = []

    async def before(event: Old) -> None:
        heard.append(event.text)

    async def after(event: New) -> None:
        heard.append(event.text)

    old = database.builder().handler(before, name="before").build()
    await old.start(consume=False)
    await old.bus.publish(Old("waiting"), id="1")
    new = database.builder().handler(after, name="after", aliases=["before"]).build()
    async with new, database.builder().build() as producer:
        await old.bus.publish(Old("from old"))
        await new.bus.publish(New("from new"))
        await new.bus.publish(New("a repeat"), id="1")
        await producer.bus.publish(Old("old producer"))
        await producer.bus.publish(New("new producer"))
        await new.bus.wait_until_settled(10)
    await old.stop()
    assert sorted(heard) == ["from new", "from old", "new producer", "old producer", "waiting"]


async def test_a_subscriber_of_a_base_class_gets_named_subclasses(database):
    class Base(Event):
        pass

    @dataclass
    class Child(Base, name="deploys.child"):
        n: int

    heard = []

    async def hear(event: Base) -> None:
        heard.append(event)

    async with database.builder().handler(hear).build() as host, database.builder().build() as api:
        await api.bus.publish(Child(1))
        await host.bus.wait_until_settled()
    assert heard == [Child(1)]


def test_two_subscribers_with_one_name_fail_the_build(database):
    with pytest.raises(WiringError, match="Two subscribers of Written have the name"):
        database.builder().handler(listener([])).handler(listener([])).build()


async def test_retiring_makes_dead_letters_that_hold_no_key(database):
    heard = []
    await declare(database.builder().handler(listener([]), name="gone"))
    async with database.builder().handler(listener(heard), name="kept").build() as host:
        for text in "ab":
            await host.bus.publish(Written(text), key="k")
        await until(lambda: heard)
        assert await host.subscriptions.retire("kit.written gone") == 2
        await host.bus.publish(Written("c"), key="k")
        await host.bus.wait_until_settled(10)
        letters = await host.dead_letters.list(error_type="SubscriptionRetired")
        assert [each.message.text for each in letters] == ["a", "b"]
        assert heard == ["a", "b", "c"]

        await host.dead_letters.replay(letters[0].id)
        assert await host.subscriptions.retire("kit.written gone") == 1
        with pytest.raises(NotFoundError):
            await host.subscriptions.retire("kit.written gone")


async def test_a_subscription_that_no_host_declares_for_an_hour_is_retired(database):
    clock = ManualClock()

    def subscriber(name):
        return database.builder().clock(clock).handler(listener([]), name=name)

    async def pass_minutes(minutes):
        await clock.advance(minutes * 60)

        async def both_have_declared():
            seen = [each.seen_at for each in await one.subscriptions.list()]
            return seen.count(clock.time()) == 2

        await until(both_have_declared)

    await declare(subscriber("gone"))
    await clock.advance(86400)  # With no host running, this counts for nothing.
    async with subscriber("one").build() as one, subscriber("two").build():
        await one.bus.publish(Written("a"))
        await pass_minutes(59)
        assert len(await addresses(one)) == 3
        await pass_minutes(2)
        [letter] = await until(one.dead_letters.list)
        assert letter.destination == "gone"
        assert await addresses(one) == ["kit.written one", "kit.written two"]


async def test_what_commits_after_a_retirement_becomes_a_dead_letter_by_itself(pg):
    clock, heard = ManualClock(), []
    gone = pg.builder().clock(clock).handler(listener(heard), name="gone")
    await declare(gone)
    async with pg.builder().clock(clock).build() as host:
        connection = await pg.connect()
        async with connection.transaction():
            await host.bus.publish(Written("late"), transaction=connection)
            await host.bus.publish(Written("keyed"), key="k", transaction=connection)
            assert await host.subscriptions.retire("kit.written gone") == 0
        await connection.close()
        await clock.advance(30)
        letters = await until(host.dead_letters.list)
        assert [each.error_type for each in letters] == ["SubscriptionRetired"] * 2


async def test_a_replay_to_a_retired_subscription_is_dead_again_unless_that_is_back(database):
    clock, heard = ManualClock(), []

    def subscriber(name):
        return database.builder().clock(clock).handler(listener(heard), name=name)

    await declare(subscriber("gone"))
    await declare(subscriber("back"))
    async with database.builder().clock(clock).build() as host:
        await host.bus.publish(Written("a"))
        for name in ("gone", "back"):
            await host.subscriptions.retire(f"kit.written {name}")
        await declare(subscriber("back"))
        assert await host.dead_letters.replay_all() == 2
        await clock.advance(30)
        assert [each.destination for each in await until(host.dead_letters.list)] == ["gone"]
    async with subscriber("back").build() as host:
        await host.bus.wait_until_settled(10)
    assert heard == ["a"]
