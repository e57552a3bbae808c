"""Three orders and four days, in a moment: python -m samples.checkout [DATABASE]"""

import asyncio
import sys
from datetime import timedelta

from ferrite import Event
from ferrite.testing import ManualClock
from samples.checkout.app import builder
from samples.checkout.messages import GetStatus, OrderPlaced, Paid

ORDERS = ("kettle", "piano", "lamp")


async def main(database: str = ":memory:") -> None:
    clock = ManualClock()
    async with builder(database).clock(clock).build() as host:

        async def happens(event: Event) -> None:
            await host.bus.publish(event)
            await host.bus.wait_until_settled()

        for order in ORDERS:
            await happens(OrderPlaced(order))
        await happens(Paid("kettle", "payment-1"))
        await happens(Paid("piano", "payment-2"))

        print("four days pass")
        await clock.advance(timedelta(days=4))
        await host.bus.wait_until_settled()
        await happens(Paid("lamp", "payment-3"))

        for order in ORDERS:
            print(f"{order} is {await host.bus.invoke(GetStatus(order))}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:2]))
