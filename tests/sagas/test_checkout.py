"""The checkout sample, through days of waiting."""

from datetime import timedelta

import pytest

from ferrite.features.sagas.listing import list_sagas
from ferrite.testing import ManualClock, track
from samples.checkout.app import builder
from samples.checkout.messages import CancelOrder, GetStatus, OrderPlaced, Paid, Refund, Ship

DAY = timedelta(days=1)


@pytest.mark.parametrize(
    ("story", "effects", "status"),
    [
        ([OrderPlaced("a"), 2 * DAY], [], "unpaid"),
        ([OrderPlaced("a"), 2 * DAY, Paid("a", "p"), 2 * DAY], [Ship("a")], "shipped"),
        ([Paid("a", "p"), OrderPlaced("a"), DAY], [Ship("a")], "shipped"),
        ([OrderPlaced("a"), 3 * DAY], [CancelOrder("a")], "cancelled"),
        (
            [OrderPlaced("a"), 3 * DAY, 30 * DAY, Paid("a", "p"), Paid("a", "p")],
            [CancelOrder("a"), Refund("p")],
            "cancelled",
        ),
        ([OrderPlaced("a"), Paid("a", "p"), Paid("a", "q")], [Ship("a"), Refund("q")], "shipped"),
        (
            [OrderPlaced("piano"), Paid("piano", "p"), 4 * DAY],
            [Ship("piano"), Refund("p")],
            "refunded",
        ),
    ],
    ids=["waiting", "paid", "paid early", "unpaid", "paid late", "paid twice", "out of stock"],
)
async def test_an_order(database, story, effects, status):
    clock, sent = ManualClock(), []
    async with builder(database.url).clock(clock).build() as host:
        for step in story:
            async with track(host) as seen:
                await (clock.advance if isinstance(step, timedelta) else host.bus.publish)(step)
            sent += [each for each in seen.sent if isinstance(each, Ship | Refund | CancelOrder)]
        assert sent == effects
        assert await host.bus.invoke(GetStatus(story[0].order_id)) == status


async def test_timeouts_outlive_restarts_and_the_saga_ends(database):
    clock, store = ManualClock(), database.store()
    async with builder(database.url).clock(clock).build() as host, track(host):
        await host.bus.publish(OrderPlaced("a"))
    for days, status in ((3, "active"), (60, "completed")):
        await clock.advance(days * DAY)
        async with builder(database.url).message_store(store).clock(clock).build() as host:
            await host.bus.wait_until_settled()
            [saga] = await list_sagas(store)
            assert (saga.status, saga.state["status"]) == (status, "cancelled")
