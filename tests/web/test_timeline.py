from datetime import UTC, datetime

from ferrite import Ferrite
from ferrite.admin import Admin
from ferrite.sqlite import SqliteMessageStore
from ferrite.testing import ManualClock
from ferrite.web.timeline import timeline
from tests.admin.refunds import Mailbox, Refund, Returned, with_refunds
from tests.admin.shop import shop


async def test_a_wait_is_one_bar_until_it_ends_or_is_abandoned():
    clock = ManualClock(datetime(2030, 1, 1, tzinfo=UTC))
    builder = Ferrite.builder().message_store(SqliteMessageStore(":memory:")).clock(clock)
    async with with_refunds(shop(builder), Mailbox()).build() as host:

        async def waits():
            await host.bus.wait_until_settled()
            bars = timeline(await Admin(host).runs.show(run.id), clock.now())
            return [(b.kind, b.tone, b.left, b.width) for b in bars if b.end != b.start]

        run = await host.bus.start(Refund("a"))
        await host.bus.wait_until_settled()
        await clock.advance(100)
        await run.signal(Returned("good"))
        await host.bus.wait_until_settled()
        await clock.advance(300)
        assert await waits() == [("wait", "completed", 0, 25), ("approval", "waiting", 25, 75)]
        await run.cancel()
        await host.bus.wait_until_settled()
        await clock.advance(300)
        assert await waits() == [("wait", "completed", 0, 25), ("approval", "cancelled", 25, 75)]
