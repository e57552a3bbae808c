"""One time for all hosts: the database's, unless a test has stopped the clock."""

import time
from collections.abc import Callable

from ferrite.contracts.clock import Clock, Timer
from ferrite.contracts.store import MessageStore


class StoreClock(Clock):
    """The host's clock, corrected by how far it was last seen to be from the database's."""

    def __init__(self, local: Clock) -> None:
        self._local = local
        self._skew = 0.0
        self.manual = local.manual

    def time(self) -> float:
        return self._local.time() + self._skew

    def call_at(self, when: float, callback: Callable[[], object]) -> Timer:
        return self._local.call_at(when - self._skew, callback)

    async def calibrate(self, store: MessageStore) -> None:
        if self.manual:
            return
        began = time.monotonic()
        [(theirs,)] = await store.fetch("SELECT ferrite.now()")
        ours = self._local.time()  # Inside the timing, so that any pause here counts as slowness.
        took = time.monotonic() - began
        skew = theirs + took / 2 - ours
        # A slow answer says little, so only a difference that it cannot explain counts.
        if abs(skew - self._skew) > took / 2 + 0.002:
            self._skew = skew
