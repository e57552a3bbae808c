"""Stand-ins for the outside world. Each says what it does, so that a repeat would show."""

import asyncio
from dataclasses import dataclass

from ferrite.workflows import idempotency_key


@dataclass(frozen=True)
class Charge:
    id: str
    cents: int


class OutOfStockError(Exception):
    pass


class Payments:
    async def charge(self, cents: int) -> Charge:
        # A real provider is given this key, and so charges once even if the step runs twice.
        charge = Charge(f"ch_{idempotency_key()[:8]}", cents)
        print(f"charged {cents} cents", flush=True)
        return charge

    async def refund(self, charge: Charge) -> None:
        print(f"refunded {charge.cents} cents", flush=True)


@dataclass(frozen=True)
class Warehouse:
    seconds_per_item: float

    async def pack(self, item: str) -> str:
        await asyncio.sleep(self.seconds_per_item)
        if item == "piano":
            raise OutOfStockError(item)
        print(f"packed {item}", flush=True)
        return f"box of {item}"

    async def ship(self, boxes: list[str]) -> str:
        print(f"shipped {len(boxes)} boxes", flush=True)
        return "TRK-1"


class Mail:
    async def ask_manager(self, token: str) -> None:
        print(f"to approve: python -m samples.fulfilment approve {token}", flush=True)
