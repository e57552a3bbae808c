"""Telling other hosts that there is work, after the commit and many commits at a time."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from ferrite.contracts.errors import StoreError
from ferrite.contracts.store import MessageStore
from ferrite.dispatch.lanes import spawn

# The first wake-up goes at once. Those that follow within this many seconds go as one.
_SPACING = 0.005


class Announcer:
    def __init__(self, store: MessageStore) -> None:
        self._store = store
        self._addresses: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    def announce(self, addresses: Iterable[str]) -> None:
        self._addresses.update(addresses)
        if self._addresses and self._task is None:
            self._task = spawn(self._run())

    async def flush(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            while self._addresses:
                addresses, self._addresses = self._addresses, set()
                with suppress(StoreError):  # The others poll as well.
                    await self._store.announce(addresses)
                await asyncio.sleep(_SPACING)
        finally:
            self._task = None
