"""One time for all hosts: the database's, unless a test has stopped the clock."""

import time
from collections.abc import Callable

from ferrite.contracts.clock import Clock, Timer
from ferrite.contracts.store import MessageStore


class StoreClock(Clock):
    """The database's time, as last read, carried on by a clock that nobody can set."""

    def __init__(self, local: Clock) -> None:
        self._local = local
        self._offset = local.time() - time.monotonic()
        self.manual = local.manual

    def time(self) -> float:
        return self._local.time() if self.manual else time.monotonic() + self._offset

    def call_at(self, when: float, callback: Callable[[], object]) -> Timer:
        local = when if self.manual else when - self.time() + self._local.time()
        return self._local.call_at(local, callback)

    async def calibrate(self, store: MessageStore) -> None:
        if self.manual:
            return
        began = time.monotonic()
        [(theirs,)] = await store.fetch("SELECT ferrite.now()")
        took = time.monotonic() - began
        offset = theirs - (began + took / 2)
        # A slow answer says little, so only a difference that it cannot explain counts.
        if abs(offset - self._offset) > took / 2 + 0.002:
            self._offset = offset
