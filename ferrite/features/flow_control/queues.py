"""`host.queues`: pausing and resuming a queue on every host."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from ferrite.contracts.errors import NotFoundError, StoreError, WiringError
from ferrite.contracts.options import identifier
from ferrite.contracts.store import EVERYTHING
from ferrite.dispatch.lanes import Queue
from ferrite.dispatch.outcomes import log
from ferrite.durability.capacity import ANY_NUMBER
from ferrite.durability.jobs import Consumer
from ferrite.durability.queries import load_queries
from ferrite.durability.runtime import Durability

_SQL = load_queries(__name__, "pauses.sql")


class Queues:
    """A pause is kept in the store, so it outlasts restarts and binds hosts that start later."""

    def __init__(self, durability: Durability, declared: Mapping[str, Queue]) -> None:
        self._store = durability.store
        self._worker = durability.worker
        self._subscriptions = durability.subscriptions
        self._declared = declared
        self._paused: frozenset[str] = frozenset()
        self._reads = self._newest_read = 0
        durability.subscriptions.on_change.append(self._refresh)
        durability.worker.refreshers.append(self._refresh)
        durability.outbox.parked.append(self._parked)

    async def pause(self, name: str) -> None:
        """Start no more of the queue's deliveries, on any host. Running attempts finish."""
        await self._require_known(identifier(name, "A queue's name"))
        await self._store.execute(_SQL.pause, name, self._worker.clock.time())
        await self._store.execute(_SQL.outdate_subscriptions)
        await self._spread()
        log.info("Paused the queue %r", name)

    async def resume(self, name: str) -> None:
        """Undo `pause`. A queue that is not paused stays as it is."""
        if await self._store.execute(_SQL.resume, identifier(name, "A queue's name")):
            log.info("Resumed the queue %r", name)
        else:
            await self._require_known(name)
        await self._spread()

    async def paused(self) -> list[str]:
        """The names of the paused queues, sorted."""
        await self._refresh()
        return sorted(self._paused)

    async def _require_known(self, name: str) -> None:
        if name in self._declared and not self._declared[name].durable:
            raise WiringError(f"Queue {name!r} has durable=False, and only stored work can pause.")
        known = {*self._declared, *(each.queue for each in await self._subscriptions.list())}
        known.update(each.lane.queue.name for each in self._worker.consumers.values())
        if name not in known:
            listed = ", ".join(map(repr, sorted(known)))
            raise NotFoundError(f"No queue has the name {name!r}. There are {listed}.")

    async def _spread(self) -> None:
        await self._refresh()
        with suppress(StoreError):  # The others poll as well.
            await self._store.announce((EVERYTHING,))

    async def _refresh(self) -> None:
        read = self._reads = self._reads + 1
        paused = frozenset(name for (name,) in await self._store.fetch(_SQL.read))
        if read < self._newest_read:
            return
        self._newest_read, before, self._paused = read, self._paused, paused
        if paused:
            self._worker.gates.add(self._gate)
        else:
            self._worker.gates.discard(self._gate)
        if before - paused:
            self._worker.wake((EVERYTHING,))

    def _gate(self, consumer: Consumer) -> int:
        return 0 if consumer.lane.queue.name in self._paused else ANY_NUMBER

    async def _parked(self) -> Iterable[str]:
        if not (paused := await self.paused()):
            return ()
        own = [a for a, each in self._worker.consumers.items() if each.lane.queue.name in paused]
        return own + [address for (address,) in await self._store.fetch(_SQL.addresses, paused)]
