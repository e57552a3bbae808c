"""Telling other hosts that there is work, after the commit and many commits at a time."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from ferrite.contracts.errors import StoreError
from ferrite.contracts.store import MessageStore
from ferrite.dispatch.lanes import spawn

# The first wake-up goes at once. Those that follow within this many seconds go as one.
_SPACING = 0.005
# Seconds between reminders that a backlog lasts.
_REMINDER_INTERVAL = 0.1


class Announcer:
    def __init__(self, store: MessageStore) -> None:
        self._store = store
        self._addresses: set[str] = set()
        self._task: asyncio.Task[None] | None = None
        self._backlogs: set[str] = set()
        self._reminder: asyncio.TimerHandle | None = None

    def announce(self, addresses: Iterable[str]) -> None:
        self._addresses.update(addresses)
        if self._addresses and self._task is None:
            self._task = spawn(self._run())

    def remind(self, addresses: Iterable[str]) -> None:
        """Announce in a moment, which spares a busy host a wake-up for each message."""
        self._backlogs.update(addresses)
        if self._backlogs and self._reminder is None:
            loop = asyncio.get_running_loop()
            self._reminder = loop.call_later(_REMINDER_INTERVAL, self._send_reminder)

    def _send_reminder(self) -> None:
        if self._reminder is not None:
            self._reminder.cancel()
        addresses, self._backlogs, self._reminder = self._backlogs, set(), None
        self.announce(addresses)

    async def flush(self) -> None:
        self._send_reminder()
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
