"""Two applications that meet at an exchange. No test starts them."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import aiosqlite
from pydantic import BaseModel, Field

from ferrite import Bus, Command, Envelope, Event, Ferrite, Next, Publish, Query, Retry, Saga
from ferrite.sqlite import SqliteMessageStore
from ferrite_amqp import AmqpTransport


class Card(BaseModel):
    kind: Literal["card"]


class Cash(BaseModel):
    kind: Literal["cash"]


class Line(BaseModel):
    sku: str = Field(alias="SKU")
    parts: list["Line"] = []


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class PlaceOrder(BaseModel, Command[int], name="order.place.v1", aliases=["order/place"]):
    """Asks for an order."""

    lines: list[Line]
    payment: Annotated[Card | Cash, Field(discriminator="kind")]
    at: tuple[float, float]
    total: Decimal = Field(gt=0)
    speed: Speed = Speed.SLOW
    tags: frozenset[str] = frozenset("abcdefgh")
    discriminator: bytes | None = None


@dataclass(frozen=True, slots=True)
class OrderPlaced(Event, name="order.placed.v1"):
    order_id: int


@dataclass(frozen=True)
class Audited(Event, name="audited.v1"):
    at: datetime


@dataclass(frozen=True)
class Sweep(Command, name="sweep.v1"):
    due: datetime


@dataclass
class Peek(Query[str]):
    connection: aiosqlite.Connection


@dataclass
class Checkout:
    seen: list[int] = field(default_factory=list)


async def place(
    command: PlaceOrder, bus: Bus, db: aiosqlite.Connection
) -> tuple[int, Publish[OrderPlaced]]: ...
async def track(event: OrderPlaced, saga: Saga[Checkout]) -> None: ...
async def sweep(command: Sweep) -> None: ...
async def peek(query: Peek) -> str: ...
async def index(event: OrderPlaced) -> None: ...
async def post_order(): ...
async def timing(envelope: Envelope, call_next: Next): ...


def nightly(due: datetime) -> Sweep:
    return Sweep(due)


def base():
    store, broker = SqliteMessageStore(":memory:"), AmqpTransport("amqp://me:hunter2@localhost/")
    return Ferrite.builder().message_store(store).transport(broker)


def shop():
    return (
        base()
        .handler(place, retry=Retry(3, wait=2, on=OSError), timeout=5)
        .handler(track)
        .handler(sweep)
        .handler(peek)
        .middleware(timing, only=Command)
        .saga(Checkout, name="checkout.v1", key="order_id", started_by=[OrderPlaced])
        .schedule("0 3 * * *", nightly, name="nightly")
        .emits(Audited, by=place)
        .emits(PlaceOrder, by=post_order)
        .publish(OrderPlaced)
        .durably_to("amqp://exchange/orders")
    )


def search(bind="orders"):
    return base().handler(index).listen("amqp://queue/search", bind=bind)
