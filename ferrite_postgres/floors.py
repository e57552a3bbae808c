"""Where claims may start looking, so that deleted rows cost nothing while vacuum is held back.

A ready row carries the id of the transaction that made it ready. No row can appear below both
the oldest running transaction and the oldest ready row, so a claim may skip all that lies there.
"""

import time
from collections.abc import Awaitable, Callable, Sequence

# Seconds between raising an address's floor, and between working them all out afresh. A failover
# behind a pooler can turn transaction ids back unseen, and the second bounds that delay.
_RAISE_INTERVAL = 1.0
_FORGET_INTERVAL = 30.0


class Floors:
    def __init__(self, find: Callable[[list[str], list[int]], Awaitable[Sequence[int]]]) -> None:
        self._find = find
        self.forget()

    def forget(self) -> None:
        # By address: the floor, and when it was found.
        self._known: dict[str, tuple[int, float]] = {}
        self._since = time.monotonic()

    async def of(self, addresses: Sequence[str]) -> list[int]:
        now = time.monotonic()
        if now > self._since + _FORGET_INTERVAL:
            self.forget()
        known = self._known
        old = [a for a in addresses if known.setdefault(a, (0, now))[1] < now - _RAISE_INTERVAL]
        if old:
            floors = await self._find(old, [known[address][0] for address in old])
            known |= {address: (floor, now) for address, floor in zip(old, floors, strict=True)}
        return [known[address][0] for address in addresses]
