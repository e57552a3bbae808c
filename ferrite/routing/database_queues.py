"""`queue://`: a broker made of a second store, in a schema that the applications share.

A packet is a delivery there, addressed to its URI, so it has that store's leases, wake-ups and
key order. Its "attempt" is the wait for the listener's acknowledgement.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

from pydantic_core import from_json, to_json

from ferrite.contracts.clock import Clock
from ferrite.contracts.errors import StoreError
from ferrite.contracts.ids import new_id
from ferrite.contracts.lifetime import Check
from ferrite.contracts.store import ADVANCE, EVERYTHING, Claim, MessageStore
from ferrite.contracts.transport import KEY, Arrival, Listening, Packet, TransportError
from ferrite.contracts.writes import NewDelivery, Parcel, Settlement
from ferrite.dispatch.lanes import Lane, Queue, cancel, spawn
from ferrite.dispatch.outcomes import DONE, Ended, Outcome
from ferrite.durability.jobs import Consumer
from ferrite.durability.outbox import BACKLOG, require_free_writer
from ferrite.durability.queries import load_queries
from ferrite.durability.worker import Worker

SCHEMA = "ferrite_queues"

_SQL = load_queries(__name__, "queries.sql")
_UPKEEP_INTERVAL = 30.0
_REPLY_RETENTION = 3600.0


class _Arrival:
    def __init__(self, packet: Packet) -> None:
        self.packet = packet
        self.held = True
        self.acknowledged = asyncio.Event()

    def acknowledge(self) -> None:
        self.acknowledged.set()


class DatabaseQueues:
    scheme = "queue"
    reply_address = ""

    def __init__(self, store: MessageStore) -> None:
        self._beside = store
        self._uris: list[str] = []
        self._tasks: list[asyncio.Task[None]] = []

    def check_route(self, uri: str) -> None:
        if not re.fullmatch(r"queue://[A-Za-z0-9_.-]{1,120}", uri):
            raise ValueError("write queue://NAME, with 1 to 120 ASCII letters, digits and _.-.")

    def check_listener(self, listening: Listening) -> None:
        self.check_route(listening.uri)
        if listening.bind:
            raise ValueError("drop bind=, since queue:// has no exchanges, and route to the queue.")

    async def open(self, routes: Sequence[str], on_reply: Callable[[Packet], None] | None) -> None:
        self._store, clock = self._beside.beside(SCHEMA), Clock()
        self._worker = Worker(self._store, clock)
        await self._store.open(clock, self._worker.wake)
        self._uris = [*routes]
        if on_reply is not None:

            async def take_reply(claim: Claim, completion: Settlement) -> Outcome:
                on_reply(_packet(claim))
                return DONE

            self.reply_address = f"reply:{new_id()}"
            self._consume(self.reply_address, 256, take_reply)
        self._worker.start()
        self._tasks = [spawn(self._keep_up())]

    async def listen(self, listening: Listening, receive: Callable[[Arrival], None]) -> None:
        async def hand_over(claim: Claim, completion: Settlement) -> Outcome:
            arrival = _Arrival(_packet(claim))
            receive(arrival)
            with suppress(asyncio.CancelledError):
                await arrival.acknowledged.wait()
            arrival.held = False
            return DONE if arrival.acknowledged.is_set() else Ended.ABANDONED

        self._uris.append(f"listener on {listening.uri}")
        self._consume(listening.uri, listening.prefetch, hand_over)

    def _consume(
        self, address: str, most: int, attempt: Callable[[Claim, Settlement], Awaitable[Outcome]]
    ) -> None:
        lane = Lane(Queue(address, most, durable=True))
        self._worker.add(Consumer((address,), address, lane, False, attempt))
        self._worker.wake((address,))

    async def send(self, uri: str, packet: Packet, *, mandatory: bool = True) -> None:
        require_free_writer(self._store)
        key, meta = packet.headers.get(KEY), to_json(_fields(packet)).decode()
        parcel = Parcel(packet.message_id or "", packet.type or "", meta, packet.body, key)
        while True:
            try:
                await self._worker.committer.write([NewDelivery(parcel, uri, uri, uri)])
                return self._worker.offer((uri if key is None else ADVANCE,))
            except StoreError as error:
                self._worker.troubled(error)
                await asyncio.sleep(0.5)

    async def reply(self, reply_to: str, packet: Packet) -> None:
        await self.send(reply_to, packet)

    async def bury(self, uri: str, packet: Packet) -> None:
        raise TransportError("A listener on queue:// keeps its dead letters in its own store.")

    async def _keep_up(self) -> None:
        while True:
            with suppress(StoreError):
                await self._store.execute(BACKLOG.prune_renewals)
                await self._store.execute(_SQL.prune_replies, time.time() - _REPLY_RETENTION)
                if await self._store.execute(_SQL.revive):
                    self._worker.offer((EVERYTHING,))
            await asyncio.sleep(_UPKEEP_INTERVAL)

    def checks(self) -> Mapping[str, Check]:
        failing = (check for check in self._store.checks().values() if not check.ok)
        return dict.fromkeys(self._uris, next(failing, Check(True, repr(self._store))))

    async def close(self) -> None:
        await cancel(self._tasks)
        await self._worker.close()
        await self._store.close()
        await self._worker.committer.flush()


def _fields(packet: Packet) -> dict[str, object]:
    """What a parcel has no column for."""
    return {
        "correlation_id": packet.correlation_id,
        "content_type": packet.content_type,
        "headers": dict(packet.headers),
        "reply_to": packet.reply_to,
    }


def _packet(claim: Claim) -> Packet:
    return Packet(claim.body, claim.type or None, claim.message_id or None, **from_json(claim.meta))
