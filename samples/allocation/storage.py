"""The repository, and the unit of work around it."""

from collections.abc import AsyncIterator

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from ferrite import Bus

from .model import Batch, Product


class UnknownStockError(Exception):
    pass


class DuplicateBatchError(Exception):
    pass


class Products:
    def __init__(self, session: AsyncSession) -> None:
        self._session = session
        self.seen: set[Product] = set()

    async def for_new_batch(self, reference: str, sku: str) -> Product:
        if await self._session.get(Batch, reference):
            raise DuplicateBatchError(f"A batch has the reference {reference!r} already.")
        product = await self._session.get(Product, sku) or Product(sku=sku, version=0, batches=[])
        self._session.add(product)
        self.seen.add(product)
        return product

    async def get(self, sku: str) -> Product:
        product = await self._session.get(Product, sku)
        if product is None:
            raise UnknownStockError(f"No product has the SKU {sku!r}.")
        self.seen.add(product)
        return product

    async def with_batch(self, reference: str) -> Product:
        sku = await self._session.scalar(select(Batch.sku).filter_by(reference=reference))
        if sku is None:
            raise UnknownStockError(f"No batch has the reference {reference!r}.")
        return await self.get(sku)


async def unit_of_work(session: AsyncSession, bus: Bus) -> AsyncIterator[Products]:
    """Once the handler has succeeded, its products' events commit together with their rows."""
    products = Products(session)
    yield products
    for product in products.seen:
        for event in product.events:
            # One key for each product, so that subscribers hear of its changes in order.
            await bus.publish(event, key=product.sku)
