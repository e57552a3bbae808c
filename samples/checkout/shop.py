"""The rest of the shop, which prints what it would do."""

from ferrite import Publish
from samples.checkout.messages import CancelOrder, Refund, Ship, Shipped, ShippingFailed

OUT_OF_STOCK = {"piano"}


async def ship(command: Ship) -> Publish[Shipped | ShippingFailed]:
    if command.order_id in OUT_OF_STOCK:
        return Publish(ShippingFailed(command.order_id))
    print("shipped", command.order_id)
    return Publish(Shipped(command.order_id))


async def cancel(command: CancelOrder) -> None:
    print("cancelled", command.order_id)


async def refund(command: Refund) -> None:
    print("refunded", command.payment_id)
