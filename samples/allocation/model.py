"""The rules of allocation. They do no I/O, and record what happened as events."""

from datetime import date
from functools import cached_property

from sqlalchemy import ForeignKey
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from ferrite import Event

from .messages import Allocated, Deallocated, OutOfStock


class Base(DeclarativeBase):
    pass


class OrderLine(Base):
    __tablename__ = "order_lines"

    id: Mapped[int] = mapped_column(primary_key=True)
    batch: Mapped[str] = mapped_column(ForeignKey("batches.reference"), index=True)
    order_id: Mapped[str]
    quantity: Mapped[int]


class Batch(Base):
    __tablename__ = "batches"

    reference: Mapped[str] = mapped_column(primary_key=True)
    sku: Mapped[str] = mapped_column(ForeignKey("products.sku"), index=True)
    quantity: Mapped[int]
    eta: Mapped[date | None]  # None once it is in the warehouse.
    lines: Mapped[list[OrderLine]] = relationship(
        lazy="selectin", cascade="all, delete-orphan", order_by=OrderLine.id
    )

    @property
    def available(self) -> int:
        return self.quantity - sum(line.quantity for line in self.lines)


class Product(Base):
    """All the batches of one SKU, which change as one."""

    __tablename__ = "products"

    sku: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column()
    batches: Mapped[list[Batch]] = relationship(lazy="selectin", order_by=Batch.reference)

    # Of two transactions that raise the same version, the second gets a StaleDataError.
    __mapper_args__ = {"version_id_col": version, "version_id_generator": False}  # noqa: RUF012

    @cached_property
    def events(self) -> list[Event]:
        return []

    def add_batch(self, reference: str, quantity: int, eta: date | None) -> None:
        self.batches.append(Batch(reference=reference, quantity=quantity, eta=eta, lines=[]))
        self.version += 1

    def allocate(self, order_id: str, quantity: int) -> str | None:
        """Prefers stock in the warehouse, then the soonest shipment. A repeat changes nothing."""
        for batch in self.batches:
            if any(line.order_id == order_id for line in batch.lines):
                return batch.reference
        fitting = [batch for batch in self.batches if batch.available >= quantity]
        if not fitting:
            self.events.append(OutOfStock(order_id, self.sku))
            return None
        batch = min(fitting, key=lambda batch: batch.eta or date.min)
        batch.lines.append(OrderLine(order_id=order_id, quantity=quantity))
        self.version += 1
        self.events.append(Allocated(order_id, self.sku, quantity, batch.reference))
        return batch.reference

    def change_batch_quantity(self, reference: str, quantity: int) -> None:
        """Gives up the newest lines until the rest fit."""
        [batch] = (batch for batch in self.batches if batch.reference == reference)
        batch.quantity = quantity
        self.version += 1
        while batch.available < 0:
            line = batch.lines.pop()
            self.events.append(Deallocated(line.order_id, self.sku, line.quantity))
