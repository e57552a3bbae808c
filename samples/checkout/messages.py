"""What happens to an order, and what the saga asks of the rest of the shop."""

from dataclasses import dataclass

from ferrite import Command, Event, Query


@dataclass(frozen=True)
class OrderPlaced(Event, name="order.placed.v1"):
    order_id: str


@dataclass(frozen=True)
class Paid(Event, name="order.paid.v1"):
    order_id: str
    payment_id: str


@dataclass(frozen=True)
class Shipped(Event, name="order.shipped.v1"):
    order_id: str


@dataclass(frozen=True)
class ShippingFailed(Event, name="order.shipping-failed.v1"):
    order_id: str


@dataclass(frozen=True)
class PaymentOverdue(Command, name="checkout.payment-overdue.v1"):
    order_id: str


@dataclass(frozen=True)
class Forget(Command, name="checkout.forget.v1"):
    order_id: str


@dataclass(frozen=True)
class GetStatus(Query[str]):
    order_id: str


@dataclass(frozen=True)
class Ship(Command, name="warehouse.ship.v1"):
    order_id: str


@dataclass(frozen=True)
class CancelOrder(Command, name="order.cancel.v1"):
    order_id: str


@dataclass(frozen=True)
class Refund(Command, name="payment.refund.v1"):
    payment_id: str
