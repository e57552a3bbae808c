"""What the service is asked to do, and what it tells."""

from dataclasses import dataclass
from datetime import date

from pydantic import NonNegativeInt, PositiveInt

from ferrite import Command, Event, Query


@dataclass(frozen=True)
class AddBatch(Command):
    reference: str
    sku: str
    quantity: PositiveInt
    eta: date | None = None


@dataclass(frozen=True)
class Allocate(Command[str | None], name="allocation.allocate.v1"):
    """Replies with the batch's reference, or None if no batch has enough."""

    order_id: str
    sku: str
    quantity: PositiveInt


@dataclass(frozen=True)
class ChangeBatchQuantity(Command, name="allocation.change-batch-quantity.v1"):
    reference: str
    quantity: NonNegativeInt


@dataclass(frozen=True)
class GetAllocations(Query[dict[str, str]]):
    """Replies with the batch's reference for each SKU of the order."""

    order_id: str


@dataclass(frozen=True)
class Allocated(Event, name="allocation.allocated.v1"):
    order_id: str
    sku: str
    quantity: int
    batch: str


@dataclass(frozen=True)
class Deallocated(Event, name="allocation.deallocated.v1"):
    order_id: str
    sku: str
    quantity: int


@dataclass(frozen=True)
class OutOfStock(Event, name="allocation.out-of-stock.v1"):
    order_id: str
    sku: str
