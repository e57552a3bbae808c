import pytest

from ferrite import NotFoundError
from ferrite.admin import Admin
from tests.admin.refunds import Mailbox, Refund, with_refunds
from tests.admin.shop import Bank, shop


async def test_a_run_is_steered_from_outside_and_gives_no_secret_away(database):
    bank, mailbox = Bank(), Mailbox()

    def build():
        return with_refunds(shop(database.builder(), bank), mailbox).build()

    async with build() as host, Admin(build()).connected() as admin:
        run = await host.bus.start(Refund("a"), id="r/1")
        await host.bus.start(Refund("b"), id="r/2")
        await host.bus.wait_until_settled()
        first = await admin.runs.list(limit=1)
        assert [wait.signal for wait in first.items[0].waiting_for] == ["admin.returned.v1"]
        assert [each.id for each in (await admin.runs.list(after=first.next)).items] == ["r/2"]

        await admin.runs.cancel("r/2", "a duplicate")
        await admin.runs.signal("r/1", "admin.returned.v1", '{"condition": "good"}')
        await host.bus.wait_until_settled()
        await admin.runs.redeem(mailbox[0], approved=True)
        await host.bus.wait_until_settled()
        [failed] = (await admin.runs.list(status="failed")).items
        detail = await admin.runs.show("r/1")
        assert failed.error_type == "ConnectionError"
        assert detail.error == "ConnectionError: cannot pay ******** for a"
        assert "4242" not in repr(detail) and mailbox[0] not in repr(detail)
        assert (await admin.runs.show("r/2")).error == "a duplicate"

        bank.broken = False
        await admin.runs.retry("r/1")
        assert await run.result(timeout=20) is True
        for call in admin.runs.show, admin.runs.cancel, admin.runs.retry:
            with pytest.raises(NotFoundError):
                await call("r/3")
