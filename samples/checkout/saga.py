"""The checkout: ship what is paid for in time, and refund what cannot be shipped."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from ferrite import Saga, Send
from samples.checkout.messages import (
    CancelOrder,
    Forget,
    GetStatus,
    OrderPlaced,
    Paid,
    PaymentOverdue,
    Refund,
    Ship,
    Shipped,
    ShippingFailed,
)

TIME_TO_PAY = timedelta(days=3)
# A completed saga ignores every message, so it stays open for as long as payments may stray in.
TIME_TO_REFUND = timedelta(days=60)


@dataclass
class Checkout:
    status: Literal["unpaid", "shipping", "shipped", "refunded", "cancelled"] = "unpaid"
    #: The first pays for the order, if it comes in time.
    payments: list[str] = field(default_factory=list)


async def on_placed(event: OrderPlaced, saga: Saga[Checkout]) -> Send[PaymentOverdue]:
    return Send(PaymentOverdue(event.order_id), delay=TIME_TO_PAY)


async def on_paid(event: Paid, saga: Saga[Checkout]) -> Send[Ship] | Send[Refund] | None:
    state = saga.state
    if event.payment_id in state.payments:
        return None  # Payment providers repeat their notices.
    state.payments.append(event.payment_id)
    if state.status == "unpaid":
        state.status = "shipping"
        return Send(Ship(event.order_id))
    return Send(Refund(event.payment_id))


async def on_overdue(
    command: PaymentOverdue, saga: Saga[Checkout]
) -> tuple[Send[CancelOrder], Send[Forget]] | None:
    if saga.state.status != "unpaid":
        return None
    saga.state.status = "cancelled"
    return Send(CancelOrder(command.order_id)), Send(Forget(command.order_id), delay=TIME_TO_REFUND)


async def on_shipped(event: Shipped, saga: Saga[Checkout]) -> Send[Forget]:
    saga.state.status = "shipped"
    return Send(Forget(event.order_id), delay=TIME_TO_REFUND)


async def on_shipping_failed(
    event: ShippingFailed, saga: Saga[Checkout]
) -> tuple[Send[Refund], Send[Forget]]:
    saga.state.status = "refunded"
    return Send(Refund(saga.state.payments[0])), Send(Forget(event.order_id), delay=TIME_TO_REFUND)


async def forget(command: Forget, saga: Saga[Checkout]) -> None:
    saga.complete()


async def get_status(query: GetStatus, saga: Saga[Checkout]) -> str:
    return saga.state.status
