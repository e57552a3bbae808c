"""`Admin`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Self

from ferrite.admin.dead_letters import DeadLetterAdmin
from ferrite.admin.masking import Masker
from ferrite.admin.runs import RunAdmin
from ferrite.admin.sagas import SagaAdmin
from ferrite.admin.source import Source, bad_cursor, checked_limit, paged
from ferrite.admin.status import live_hosts, read_status
from ferrite.admin.views import HostInfo, Page, QueueInfo, ScheduledInfo, Status, SubscriptionInfo
from ferrite.contracts.clock import instant
from ferrite.contracts.dead_letters import storable
from ferrite.contracts.errors import NotFoundError, StoreError
from ferrite.durability.scheduled import ScheduledMessage
from ferrite.wiring.host import Host


class Admin:
    """Shows and mends an application. Give it a running host, or use `connected()`.

    An unknown id raises `NotFoundError`, a bad argument `ValueError`, and a store that cannot be
    reached `StoreError`.
    """

    def __init__(self, host: Host) -> None:
        self._source = source = Source(host)
        self.dead_letters = DeadLetterAdmin(source)
        self.queues = QueueAdmin(self)
        self.runs = RunAdmin(source)
        self.sagas = SagaAdmin(source)
        self.scheduled = ScheduledAdmin(source)
        self.subscriptions = SubscriptionAdmin(source)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Self]:
        """Reach the store of a host that is not running, without starting the host.

        This takes no work, migrates nothing, records no subscription and is no live host.
        """
        dispatcher, durability = self._source.dispatcher, self._source.stored()
        before = dispatcher.state
        if before == "running":
            yield self
            return
        try:
            await durability.look()
            dispatcher.state = "running"
            yield self
        finally:
            dispatcher.state = before
            await durability.close()

    def now(self) -> datetime:
        """The time by the store's clock, which every instant here is from."""
        return instant(self._source.now())

    async def healthy(self) -> bool:
        """The host's own health, or, where this only looks, whether the store answers."""
        if self._source.host._started or self._source.durability is None:
            return (await self._source.host.health()).ok
        try:
            async with asyncio.timeout(3):
                return bool(await self._source.fetch("SELECT 1"))
        except (StoreError, TimeoutError):
            return False

    async def status(self) -> Status:
        source = self._source
        paused = await source.host.queues.paused() if source.durability else ()
        return await read_status(source, await self.dead_letters.by_queue(), paused)

    async def hosts(self) -> list[HostInfo]:
        """The hosts that have sent a heartbeat in the last 20 seconds."""
        return await live_hosts(self._source)


class QueueAdmin:
    def __init__(self, admin: Admin) -> None:
        self._admin = admin

    async def list(self) -> list[QueueInfo]:
        return (await self._admin.status()).queues

    async def pause(self, name: str) -> None:
        """Start no more of its deliveries, on any host. Running attempts finish."""
        await self._admin._source.host.queues.pause(name)

    async def resume(self, name: str) -> None:
        await self._admin._source.host.queues.resume(name)


class ScheduledAdmin:
    def __init__(self, source: Source) -> None:
        self._source = source

    async def list(self, *, after: str | None = None, limit: int = 50) -> Page[ScheduledInfo]:
        """The messages that were sent with `delay` or `at` and are not due, soonest first."""
        last, durability = _scheduled_at(after) if after else None, self._source.durability
        more = checked_limit(limit) + 1
        found = await durability.scheduled.list(after=last, limit=more) if durability else ()

        def view(each: ScheduledMessage) -> ScheduledInfo:
            payload = Masker().value(each.message)
            return ScheduledInfo(each.id, each.message_type, each.destination, each.due_at, payload)

        return paged(found, limit, view, lambda each: "{!r}_{}".format(*each.position))

    async def cancel(self, id: str) -> None:
        if not await self._source.stored().scheduled.cancel(storable(id)):
            raise NotFoundError(f"No scheduled message has the id {id!r}. It may be due already.")


def _scheduled_at(cursor: str) -> ScheduledMessage:
    due, _, seq = cursor.partition("_")
    try:
        return ScheduledMessage("", "", "", instant(float(due)), None, (float(due), int(seq[:18])))
    except (ValueError, OverflowError):
        raise bad_cursor(cursor) from None


class SubscriptionAdmin:
    def __init__(self, source: Source) -> None:
        self._source = source

    async def list(self) -> list[SubscriptionInfo]:
        durability, hosts = self._source.durability, await live_hosts(self._source)
        return [
            SubscriptionInfo(
                each.address,
                each.type,
                each.destination,
                each.queue,
                bool(each.former),
                instant(each.seen_at),
                sum(each.address in host.addresses for host in hosts),
            )
            for each in (await durability.subscriptions.list() if durability else ())
        ]

    async def retire(self, address: str) -> int:
        """Stop delivering to an address. Gives how many waiting messages became dead letters."""
        return await self._source.stored().subscriptions.retire(address)
