from dataclasses import dataclass, field

import pytest

from ferrite import Command, Event, Flow, NotFoundError, Retry
from ferrite.admin import Admin
from ferrite.admin.masking import MASK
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


@dataclass(frozen=True)
class Account:
    holder: str
    sort_code: str = field(repr=False)


@dataclass(frozen=True)
class Find(Command[list[Account]], name="admin.find.v1"): ...


@dataclass(frozen=True)
class Open(Command, name="admin.open.v1"): ...


@dataclass(frozen=True)
class Answered(Event, name="admin.answered.v1"):
    maiden_name: str = field(repr=False)


async def test_what_classes_hide_is_masked_in_children_steps_and_signals(database):
    async def look_up() -> Account:
        return Account("ann", "40-47-84")

    async def find(command: Find, flow: Flow) -> list[Account]:
        return [await flow.step("look up", look_up)]

    async def open_account(command: Open, flow: Flow) -> None:
        await flow.child("find", Find())
        await flow.wait_for("answer", Answered)

    async with database.builder().handler(find).handler(open_account).build() as host:
        run = await host.bus.start(Open())
        await run.signal(Answered("Lovelace"))
        await run.result(timeout=20)
        admin = Admin(host)
        runs = [await admin.runs.show(each.id) for each in (await admin.runs.list()).items]
    values = {entry.kind: entry.value for each in runs for entry in each.history}
    account = {"holder": "ann", "sort_code": MASK}
    assert (values["step"], values["child"]) == (account, [account])
    assert "40-47-84" not in repr(runs) and "Lovelace" not in repr(runs)


async def test_a_dead_letter_that_no_longer_fits_its_class_is_masked(database):
    @dataclass(frozen=True)
    class Before(Command, name="admin.transfer.v1"):
        to: Account

    @dataclass(frozen=True)
    class Now(Command, name="admin.transfer.v1"):
        to: Account
        cents: int

    async def before(command: Before) -> None: ...

    async def now(command: Now) -> None: ...

    old = database.builder().handler(before).build()
    await old.start(consume=False)
    await old.bus.send(Before(Account("ann", "40-47-84")))
    await old.stop()
    async with database.builder().handler(now).build() as host:
        await host.bus.wait_until_settled()
        [letter] = (await Admin(host).dead_letters.list()).items
    assert letter.error_type == "EncodingError"
    assert letter.payload == {"to": {"holder": "ann", "sort_code": MASK}}
    assert "40-47-84" not in repr(letter)


async def test_what_only_a_step_or_a_plain_signal_holds_is_masked_on_any_host(database):
    @dataclass
    class Hint:
        pet: str = field(repr=False)

    async def look_up() -> list[Account]:
        return [Account("ann", "40-47-84")]

    async def open_account(command: Open, flow: Flow) -> None:
        [account] = await flow.step("look up", look_up)
        raise ValueError(f"{account.sort_code} is closed")

    async with database.builder().handler(open_account, retry=Retry(1)).build() as host:
        run = await host.bus.start(Open())
        await run.signal(Hint("Tibbles"))
        await host.bus.wait_until_settled()
    async with Admin(database.builder().build()).connected() as admin:
        detail = await admin.runs.show(run.id)
    values = {entry.kind: entry.value for entry in detail.history}
    assert values["step"] == [{"holder": "ann", "sort_code": MASK}]
    assert values["signal"] == {"pet": MASK}
    assert "40-47-84" not in repr(detail)
