"""A workflow with a step, a signal, an approval and a way to fail."""

from dataclasses import dataclass, field

from ferrite import Command, Event
from ferrite.workflows import Flow
from tests.admin.shop import Bank


@dataclass(frozen=True)
class Refund(Command[bool], name="admin.refund.v1"):
    order: str
    iban: str = field(default="GB00-4242", repr=False)


@dataclass(frozen=True)
class Returned(Event, name="admin.returned.v1"):
    condition: str


class Mailbox(list[str]): ...


async def refund(command: Refund, flow: Flow, bank: Bank, mailbox: Mailbox) -> bool:
    async def mail(token: str) -> str:
        mailbox.append(token)
        return f"https://app.test/approve?token={token}"

    async def pay() -> None:
        if bank.broken:
            raise ConnectionError(f"cannot pay {command.iban} for {command.order}")

    await flow.wait_for("returned", Returned, timeout=3600)
    approval = await flow.approval("manager", timeout=3600, approvers=["ann"])
    await flow.step("mail", mail, approval.token)
    if decision := await approval.wait():
        await flow.step("pay", pay)
    return decision.approved


def with_refunds(builder, mailbox):
    return builder.service(mailbox).workflows(secrets=["s" * 32]).handler(refund)
