"""Letting a batch grow while the process has other work, and never while it is idle."""

import asyncio
from time import perf_counter

#: A batch of this many gains little by growing.
WORTH_A_TRIP = 64
_MOST_SECONDS = 0.005
# A turn of the event loop that is quicker than this had nothing else to do.
_IDLE_TURN = 0.0001


async def linger() -> None:
    """A round trip for a few rows costs both ends nearly as much as one for many."""
    began = before = perf_counter()
    while True:
        await asyncio.sleep(0)
        now = perf_counter()
        if now - before < _IDLE_TURN or now - began > _MOST_SECONDS:
            return
        before = now
