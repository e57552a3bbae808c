from datetime import UTC, datetime

import pytest

from ferrite import Ferrite, HostStateError, NotFoundError, StoreError
from ferrite.admin import Admin
from ferrite.durability import depths, heartbeat
from ferrite.testing import ManualClock
from tests.admin.shop import Bank, Charge, Shipped, eventually, shop, with_saga


async def test_looking_leaves_no_trace(database):
    producer = shop(database.builder()).build()
    await producer.start(consume=False)
    await producer.bus.send(Charge("a"))
    await producer.stop()

    async def audit(event: Shipped) -> None: ...

    bank = Bank()
    tables = ("subscriptions", "deliveries", "records", "counters")
    before = [await database.query(f"SELECT * FROM ferrite.{name}") for name in tables]
    host = shop(database.builder(), bank).handler(audit).build()
    async with Admin(host).connected() as admin:
        status = await admin.status()
        assert len(await admin.subscriptions.list()) == 2
    assert [await database.query(f"SELECT * FROM ferrite.{name}") for name in tables] == before
    assert (status.backlog, status.hosts, bank.charged) == (1, [], [])
    assert status.problems == ["Queue 'payments' has 1 waiting, and no live host consumes it."]

    async with host:  # It can still be started.
        await host.bus.wait_until_settled()
    assert bank.charged == ["a"]


async def test_looking_does_not_migrate(database):
    admin = Admin(shop(database.builder()).build())
    for _ in range(2):
        with pytest.raises(StoreError, match="ferrite db migrate"):
            async with admin.connected():
                pass


async def test_queues_tell_kinds_of_waiting_apart(database, monkeypatch):
    clock = ManualClock(datetime(2030, 1, 1, tzinfo=UTC))
    async with shop(database.builder()).clock(clock).build() as host:
        await host.bus.send(Charge("a", "declined"), key="k")
        await host.bus.send(Charge("b"), key="k")
        await host.bus.send(Charge("c"), delay=600)
        await host.bus.wait_until_settled()
        await clock.advance(7)
        admin = Admin(host)
        _, queue = await admin.queues.list()
        assert (queue.name, queue.backlog, queue.behind_keys) == ("payments", 1, 1)
        assert (queue.scheduled, queue.dead_letters, queue.oldest_age) == (1, 1, 7)
        assert not (await admin.status()).capped
        monkeypatch.setattr(depths, "MOST_TIMERS", 1)
        assert (await admin.status()).capped


async def test_work_that_no_live_host_handles_is_named(database):
    async def audit(event: Shipped) -> None: ...

    async with shop(database.builder()).handler(audit, name="audit").build():
        pass
    async with shop(database.builder()).build() as host:
        await host.bus.publish(Shipped("a"))
        admin = Admin(host)
        await eventually(admin.hosts)
        assert (await admin.status()).problems == [
            "Queue 'default' has 1 for 'admin.shipped.v1 audit', which no live host handles."
        ]
        [orphan] = [each for each in await admin.subscriptions.list() if not each.hosts]
        assert await admin.subscriptions.retire(orphan.address) == 1
        with pytest.raises(NotFoundError):
            await admin.subscriptions.retire(orphan.address)


async def test_heartbeats_give_hosts_and_history(database, monkeypatch):
    monkeypatch.setattr(heartbeat, "INTERVAL", 0.01)
    clock = ManualClock(datetime(2030, 1, 1, tzinfo=UTC))
    host = shop(database.builder()).clock(clock).build()
    admin = Admin(host)

    async def counted(handled):
        return any(each.handled == {"payments": handled} for each in await admin.hosts())

    async def sampled():
        return await database.query("SELECT 1 FROM ferrite.records WHERE kind LIKE '%backlogs'")

    async with host:
        await host.bus.send(Charge("x", "timeout"), key="k")
        for key in ("k", None, None):
            await host.bus.send(Charge("a"), key=key)
        await host.bus.wait_until_settled()
        await eventually(lambda: counted(2))
        await clock.advance(60)
        await eventually(sampled)
        await host.bus.send(Charge("b"))
        await eventually(lambda: counted(3))
        [live] = await admin.hosts()
        assert (live.queues, live.failed) == (["default", "payments"], {"payments": 1})
    await clock.advance(60)
    async with admin.connected():
        assert await admin.hosts() == []
        _, queue = await admin.queues.list()
    minutes = [(each.handled, each.failed, each.backlog) for each in queue.history]
    assert minutes[-3:] == [(2, 1, None), (1, 0, 1), (0, 0, 1)]
    assert queue.rate == 3 / 240


async def test_a_killed_host_is_soon_no_longer_live(database):
    clock = ManualClock(datetime(2030, 1, 1, tzinfo=UTC))
    later = ManualClock(datetime(2030, 1, 1, 0, 0, 21, tzinfo=UTC))
    async with shop(database.builder()).clock(clock).build() as host:
        await eventually(Admin(host).hosts)
        async with Admin(shop(database.builder()).clock(later).build()).connected() as admin:
            assert await admin.hosts() == []


async def test_dead_letters_by_cause(database):
    bank = Bank()
    async with shop(database.builder(), bank).build() as host:
        for order, fails in zip("abc", ("timeout", "timeout", "declined"), strict=True):
            await host.bus.send(Charge(order, fails))
            await host.bus.wait_until_settled()
        async with Admin(shop(database.builder()).build()).connected() as admin:
            letters = admin.dead_letters
            assert [(c.error_type, c.count, c.latest_error) for c in await letters.causes()] == [
                ("TimeoutError", 2, "b: card ******** failed"),
                ("ValueError", 1, "c: card ******** failed"),
            ]
            first = await letters.list(limit=2)
            [last] = (rest := await letters.list(limit=2, after=first.next)).items
            assert rest.next is None and await letters.show(last.id) == last
            assert "4242" not in repr(last) and "eyes" not in repr(last)
            assert last.payload["order"] == "c"
            assert await letters.count(error_type="TimeoutError") == 2

            bank.broken, told = False, []
            await letters.discard(last.id)
            assert await letters.replay_all(error_type="TimeoutError", progress=told.append) == 2
            with pytest.raises(NotFoundError):
                await letters.replay(last.id)
        await host.bus.wait_until_settled()
    assert (sorted(bank.charged), told[-1]) == (["a", "b"], 2)


async def test_scheduled_messages_page_and_cancel(database):
    async with shop(database.builder()).build() as host:
        ids = [await host.bus.send(Charge(str(n)), delay=900 - n) for n in range(3)]
        scheduled = Admin(host).scheduled
        first = await scheduled.list(limit=2)
        rest = await scheduled.list(after=first.next)
        assert [each.id for each in first.items + rest.items] == ids[::-1]
        assert rest.items[0].payload["card_number"] == "********"
        await scheduled.cancel(ids[0])
        with pytest.raises(NotFoundError):
            await scheduled.cancel(ids[0])
        for bad in ({"after": "x"}, {"after": "nan_1"}, {"limit": 0}):
            with pytest.raises(ValueError, match="must be"):
                await scheduled.list(**bad)


async def test_a_host_with_no_store_shows_what_is_in_memory():
    host = shop(Ferrite.builder()).build()
    admin = Admin(host)
    await host.bus.send(Charge("a", "timeout"))
    await host.bus.wait_until_settled()
    assert (await admin.status()).problems == ["Queue 'payments' has 1 dead letter."]
    assert [each.count for each in await admin.dead_letters.causes()] == [1]
    with pytest.raises(HostStateError, match="no message store"):
        async with admin.connected():
            pass


async def test_a_queue_is_paused_and_resumed_from_outside(database):
    bank = Bank()
    async with (
        shop(database.builder(), bank).build() as host,
        Admin(shop(database.builder()).build()).connected() as admin,
    ):
        await admin.queues.pause("payments")
        await host.bus.send(Charge("a"))
        await host.bus.wait_until_settled()
        assert (await admin.status()).problems == ["Queue 'payments' is paused, with 1 waiting."]
        await admin.queues.resume("payments")
        await host.bus.wait_until_settled()
        assert bank.charged == ["a"]
        with pytest.raises(NotFoundError):
            await admin.queues.pause("paymnets")


async def test_a_host_counts_only_for_the_queues_it_was_started_with(database):
    host = shop(database.builder()).build()
    await host.start(queues=["payments"])
    async with host:
        [live] = await eventually(Admin(host).hosts)
    assert (live.queues, live.addresses) == (["payments"], ["admin.charge.v1"])


async def test_sagas(database):
    async with with_saga(shop(database.builder())).build() as host:
        for order in ("a_1", "b/2", "b/2"):
            await host.bus.publish(Shipped(order))
        await host.bus.wait_until_settled()
        sagas = Admin(host).sagas
        first = await sagas.list(limit=1)
        assert first.items[0].state == {"parcels": 1, "door_code": "********"}
        done = [await sagas.show("delivery", "b/2")]
        assert (await sagas.list(after=first.next)).items == done
        assert (await sagas.list(status="completed")).items == done
        with pytest.raises(NotFoundError):
            await sagas.show("delivery", "c\x00")
