"""The use cases."""

from typing import Protocol

from ferrite import Send

from .messages import AddBatch, Allocate, ChangeBatchQuantity, Deallocated, OutOfStock
from .storage import Products


class Notifier(Protocol):
    async def tell_buyers(self, text: str) -> None: ...


async def add_batch(command: AddBatch, products: Products) -> None:
    product = await products.for_new_batch(command.reference, command.sku)
    product.add_batch(command.reference, command.quantity, command.eta)


async def allocate(command: Allocate, products: Products) -> str | None:
    product = await products.get(command.sku)
    return product.allocate(command.order_id, command.quantity)


async def change_batch_quantity(command: ChangeBatchQuantity, products: Products) -> None:
    product = await products.with_batch(command.reference)
    product.change_batch_quantity(command.reference, command.quantity)


async def reallocate(event: Deallocated) -> Send[Allocate]:
    return Send(Allocate(event.order_id, event.sku, event.quantity), key=event.sku)


async def report_shortage(event: OutOfStock, notifier: Notifier) -> None:
    await notifier.tell_buyers(f"Out of {event.sku} for {event.order_id}.")
