"""An application with something to go wrong."""

import asyncio
from dataclasses import dataclass, field

from ferrite import Command, Event, Retry, Saga


@dataclass(frozen=True)
class Charge(Command, name="admin.charge.v1"):
    order: str
    fails: str = ""
    card_number: str = "4242424242424242"
    note: str = field(default="for your eyes only", repr=False)


@dataclass(frozen=True)
class Shipped(Event, name="admin.shipped.v1"):
    order: str


class Bank:
    def __init__(self):
        self.broken = True
        self.charged = []


async def charge(command: Charge, bank: Bank) -> None:
    if command.fails and bank.broken:
        kind = {"timeout": TimeoutError, "declined": ValueError}[command.fails]
        raise kind(f"{command.order}: card {command.card_number} failed")
    bank.charged.append(command.order)


async def notify(event: Shipped) -> None:
    pass


def shop(builder, bank=None):
    return (
        builder.service(bank or Bank())
        .retry(Retry(attempts=1))
        .queue("payments")
        .handler(charge, queue="payments")
        .handler(notify)
    )


async def eventually(read):
    async with asyncio.timeout(20):
        while not (found := await read()):
            await asyncio.sleep(0.01)
    return found


@dataclass
class Delivery:
    parcels: int = 0
    door_code: str = field(default="1234-5678", repr=False)


async def track(event: Shipped, saga: Saga[Delivery]) -> None:
    saga.state.parcels += 1
    if saga.state.parcels == 2:
        saga.complete()


def with_saga(builder):
    return builder.saga(Delivery, name="delivery", key="order", started_by=Shipped).handler(track)
