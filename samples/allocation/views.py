"""The read model: which batch each line of an order has, kept up to date by events."""

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Mapped, mapped_column

from .messages import Allocated, Deallocated, GetAllocations
from .model import Base


class Allocation(Base):
    __tablename__ = "allocations_view"

    order_id: Mapped[str] = mapped_column(primary_key=True)
    sku: Mapped[str] = mapped_column(primary_key=True)
    batch: Mapped[str]


async def show_allocation(event: Allocated, session: AsyncSession) -> None:
    # No upsert is needed: the row commits with the delivery's completion, so it is added once.
    session.add(Allocation(order_id=event.order_id, sku=event.sku, batch=event.batch))


async def hide_allocation(event: Deallocated, session: AsyncSession) -> None:
    await session.execute(delete(Allocation).filter_by(order_id=event.order_id, sku=event.sku))


async def get_allocations(query: GetAllocations, session: AsyncSession) -> dict[str, str]:
    rows = await session.scalars(select(Allocation).filter_by(order_id=query.order_id))
    return {row.sku: row.batch for row in rows}
