"""Storing arrivals in the inbox, in order and many to a commit, for any replica to handle."""

import asyncio
from collections import deque
from collections.abc import Sequence

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import EncodingError, NoHandlerError
from ferrite.contracts.lifetime import Check
from ferrite.contracts.messages import Command, Query, wire_names
from ferrite.contracts.store import Claim
from ferrite.contracts.transport import Arrival
from ferrite.contracts.writes import NewDelivery, Parcel, Settlement
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.lanes import Lane, Queue, cancel, spawn
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, after_failure
from ferrite.durability.jobs import Consumer
from ferrite.durability.lingering import linger
from ferrite.durability.outbox import StoreOutbox, addressed
from ferrite.durability.queries import load_queries
from ferrite.durability.subscriptions import Subscription
from ferrite.routing.listener import Types
from ferrite.routing.memory_intake import Errand, unknown_type

_SQL = load_queries(__name__, "queries.sql")
_MOST_BYTES = 16 * 2**20
_PAUSE = 0.2


class StoreIntake:
    def __init__(
        self, uri: str, dispatcher: Dispatcher, outbox: StoreOutbox, types: Types, limit: int
    ) -> None:
        self.taking = False
        self._dispatcher = dispatcher
        self._outbox = outbox
        self._types = types
        self._limit = limit
        self._waiting: deque[tuple[Arrival, Parcel]] = deque()
        self._tasks: list[asyncio.Task[None]] = []
        self._check: Check | None = None
        # How many more messages may be stored before the backlog is counted again.
        self._room = 0
        self._addresses: set[str] = set()
        # What cannot be given to handlers is stored once, for the listener itself. Its attempt
        # makes the dead letter, and after a replay tries again to find the handlers.
        address = f"inbound {uri}"
        self._itself = Subscription(address, "", uri, address, address)
        lane = Lane(Queue(address, durable=True, dead_letters_hold_keys=False))
        outbox.worker.add(Consumer((address,), uri, lane, False, self._try_again))

    def take(self, arrival: Arrival, parcel: Parcel) -> None:
        self._waiting.append((arrival, parcel))
        if not self._tasks or self._tasks[0].done():
            self._tasks = [spawn(self._run())]

    async def _run(self) -> None:
        # One commit at a time, since the order of the commits is the order of each key's line.
        while self._waiting:
            await linger()
            if not self.taking or not (batch := self._next_batch()):
                break
            try:
                if self._room <= 0:
                    await self._count_backlog(batch)
                if self._room > 0:
                    await self._store(batch[: self._room])
                    continue
                self._check = Check(True, f"paused, with {self._limit:,} messages to handle")
            except Exception as error:
                self._outbox.worker.troubled(error)
                self._check = Check(False, str(error))
            await asyncio.sleep(_PAUSE)
        self._check = None

    def _next_batch(self) -> list[tuple[Arrival, Parcel]]:
        self._waiting = deque(each for each in self._waiting if each[0].held)
        batch, size = [], 0
        for each in self._waiting:
            batch.append(each)
            if (size := size + len(each[1].body)) > _MOST_BYTES:
                break
        return batch

    async def _count_backlog(self, batch: Sequence[tuple[Arrival, Parcel]]) -> None:
        outbox = self._outbox
        self._addresses.update(t.address for _, parcel in batch for t in self._targets(parcel))
        # Waiting for a handler that no host may be running could stop the others for good.
        mine = [address for address in self._addresses if address in outbox.worker.consumers]
        [(waiting,)] = await outbox.store.fetch(_SQL.waiting, mine, self._limit)
        self._room = self._limit - waiting

    async def _store(self, batch: Sequence[tuple[Arrival, Parcel]]) -> None:
        in_memory: dict[int, tuple[Sequence[Endpoint], Envelope]] = {}

        def plan() -> list[NewDelivery]:
            deliveries = []
            for position, (_, parcel) in enumerate(batch):
                try:
                    targets, endpoints, envelope = self._destinations(parcel)
                    if endpoints and envelope is not None:
                        in_memory[position] = endpoints, envelope
                except (NoHandlerError, EncodingError):
                    identity = f"{parcel.type} {self._itself.address}"
                    targets = [self._itself._replace(identity=identity)]
                deliveries += addressed(parcel, targets, can_repeat=True)
            return deliveries

        await self._outbox.store_planned(plan)
        self._room -= len(batch)
        self._check = None
        for position, (arrival, parcel) in enumerate(batch):
            self._waiting.popleft()
            if position in in_memory:
                errand = Errand(arrival, lambda: self.taking)
                errand.begin(self._dispatcher, *in_memory[position], parcel.expires_at)
            else:
                arrival.acknowledge()

    def _targets(self, parcel: Parcel) -> Sequence[Subscription]:
        subscriptions = self._outbox.subscriptions
        kind = self._types.get(parcel.type)
        if kind is None:
            return subscriptions.targets((parcel.type,), ())
        if issubclass(kind, Query):
            return ()
        targets = subscriptions.targets(wire_names(kind), self._dispatcher.registry[kind])
        return targets[:1] if issubclass(kind, Command) else targets

    def _destinations(
        self, parcel: Parcel
    ) -> tuple[Sequence[Subscription], Sequence[Endpoint], Envelope | None]:
        """The stored subscribers, those with durable=False, and the message if it was decoded."""
        targets, kind = self._targets(parcel), self._types.get(parcel.type)
        own = self._dispatcher.registry[kind] if kind and not issubclass(kind, Query) else ()
        endpoints = [each for each in own if not each.lane.durable]
        if not targets and not endpoints:
            raise unknown_type(parcel.type)
        # A bad body must not leave a dead letter for each subscriber. With a key it cannot, as
        # it is left to fail at a queue's first subscriber, where it holds the key against the rest.
        if kind is not None and (endpoints or (len(targets) > 1 and parcel.key is None)):
            return targets, endpoints, self._outbox.packer.unpack(parcel, kind)
        return targets, (), None

    async def _try_again(self, claim: Claim, completion: Settlement) -> Outcome:
        parcel = self._types.named(Parcel._make(getattr(claim, f) for f in Parcel._fields))
        try:
            await self._outbox.subscriptions.refresh()
            envelope = self._destinations(parcel)[2]
            await self._outbox.store_planned(
                lambda: addressed(parcel, self._destinations(parcel)[0], can_repeat=True),
                [completion],
            )
        except asyncio.CancelledError:
            return Ended.ABANDONED
        except (NoHandlerError, EncodingError) as error:
            return Dead(error)
        except Exception as error:
            return after_failure((), error, claim.failures + 1)
        if envelope is not None:
            self._dispatcher.local.accept((envelope,))
        return Ended.COMMITTED

    def check(self) -> Check | None:
        return self._check

    async def drain(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        await cancel(self._tasks)
        self._waiting.clear()
        self._room, self._check = 0, None
