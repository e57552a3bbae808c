"""An order that cascades to payment and shipping, through middleware and a retry."""

import asyncio
from dataclasses import dataclass
from typing import Any

from ferrite import Attempt, Command, Envelope, Event, Ferrite, Next, Publish, Retry, Send


@dataclass(frozen=True)
class PlaceOrder(Command[str]):
    sku: str


@dataclass(frozen=True)
class OrderPlaced(Event):
    order_id: str


@dataclass(frozen=True)
class TakePayment(Command):
    order_id: str


@dataclass(frozen=True)
class PaymentTaken(Event):
    order_id: str


async def trace(envelope: Envelope, call_next: Next) -> Any:
    name = type(envelope.message).__name__
    print(f"[{envelope.correlation_id}] {name}, attempt {envelope.attempt}")
    return await call_next(envelope)


async def require_user(envelope: Envelope, call_next: Next) -> Any:
    if "user" not in envelope.headers:
        raise PermissionError("sign in to order")
    return await call_next(envelope)


async def place_order(command: PlaceOrder) -> tuple[str, Publish[OrderPlaced]]:
    order_id = f"order-{command.sku}"
    return order_id, Publish(OrderPlaced(order_id))


async def request_payment(event: OrderPlaced) -> Send[TakePayment]:
    return Send(TakePayment(event.order_id))


async def take_payment(command: TakePayment, attempt: Attempt) -> Publish[PaymentTaken]:
    if attempt == 1:  # Stands for a gateway that drops the first call.
        raise ConnectionError("the gateway hung up")
    return Publish(PaymentTaken(command.order_id))


async def ship(event: PaymentTaken) -> None:
    print(f"shipped {event.order_id}")


async def main() -> None:
    host = (
        Ferrite.builder()
        .middleware(trace)
        .middleware(require_user, only=PlaceOrder)
        .handler(place_order)
        .handler(request_payment)
        .handler(take_payment, retry=Retry(attempts=3, wait=0.01, on=ConnectionError))
        .handler(ship)
        .build()
    )
    async with host:
        try:
            await host.bus.invoke(PlaceOrder("kettle"), correlation_id="request-1")
        except PermissionError as error:
            print(f"refused: {error}")
        order_id = await host.bus.invoke(
            PlaceOrder("kettle"), headers={"user": "customer-7"}, correlation_id="request-2"
        )
        print(f"placed {order_id}")
        await host.bus.wait_until_settled()


if __name__ == "__main__":
    asyncio.run(main())
