"""The workflow, and the child workflow that it runs for each item."""

from dataclasses import dataclass
from datetime import timedelta

from ferrite import Command, Flow
from samples.fulfilment.shop import Mail, Payments, Warehouse

CENTS_PER_ITEM = 1500


@dataclass(frozen=True)
class Receipt:
    charge: str
    tracking: str


@dataclass(frozen=True)
class Fulfil(Command[Receipt], name="order.fulfil.v1"):
    items: list[str]


@dataclass(frozen=True)
class Pack(Command[str], name="order.pack.v1"):
    item: str


class RejectedError(Exception):
    pass


async def fulfil(
    order: Fulfil, flow: Flow, payments: Payments, warehouse: Warehouse, mail: Mail
) -> Receipt:
    total = CENTS_PER_ITEM * len(order.items)
    charge = await flow.step("charge", payments.charge, total, undo=payments.refund)

    boxes = await flow.map("pack", [Pack(item) for item in order.items], concurrency=2)

    approval = await flow.approval("manager", timeout=timedelta(days=2))
    await flow.step("ask", mail.ask_manager, approval.token)
    if not await approval.wait():
        raise RejectedError("the manager said no")

    tracking = await flow.step("ship", warehouse.ship, list(boxes.results.values()))
    return Receipt(charge.id, tracking)


async def pack(command: Pack, flow: Flow, warehouse: Warehouse) -> str:
    return await flow.step("pack", warehouse.pack, command.item)
