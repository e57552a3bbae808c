"""Who gets a message: this host's handlers, and all that any replica has recorded in the store."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ferrite.contracts.clock import Clock
from ferrite.contracts.errors import NotFoundError
from ferrite.contracts.messages import Event, wire_names
from ferrite.contracts.store import MessageStore
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.outcomes import log
from ferrite.durability.queries import load_queries

_SQL = load_queries(__name__, "sql/subscriptions.sql")

#: Seconds that a consuming host must have seen a subscription go undeclared before retiring it.
RETIRE_AFTER = 3600.0


class Subscription(NamedTuple):
    #: A command's wire name, or an event's and its handler's name with a space between.
    address: str
    type: str
    destination: str
    queue: str
    #: The first address that this handler had for this message. It outlasts renames, so that old
    #: and new replicas make one delivery between them, and the inbox knows a repeat.
    identity: str
    #: Whether the address is made of an alias.
    former: bool = False
    #: When a host last declared it.
    seen_at: float = 0.0


def declared_by(endpoint: Endpoint) -> Iterator[Subscription]:
    """An endpoint's subscription under its current names, and then under each former one."""
    is_event = issubclass(endpoint.message_type, Event)
    names = (endpoint.name, *endpoint.handler.aliases) if is_event else (endpoint.name,)
    current = None
    for kind in wire_names(endpoint.message_type):
        for name in names:
            address = f"{kind} {name}" if is_event else kind
            current = current or address
            queue = endpoint.lane.queue.name
            yield Subscription(address, kind, endpoint.name, queue, current, address != current)


class Subscriptions:
    """`host.subscriptions`: a copy of the store's list. A commit fails if it is out of date."""

    def __init__(self, store: MessageStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._declared: list[list[Subscription]] = []
        self._recorded: dict[str, Subscription] = {}
        self._by_type: dict[str, list[Subscription]] = {}
        self.version = -1
        #: Awaited before a new version is adopted, and so before any message is stored under it.
        self.on_change: list[Callable[[], Awaitable[None]]] = []
        #: Awaited with a retired address, and the seq, id and type of each of its new dead letters.
        self.on_buried: list[Callable[[str, Sequence[Sequence[Any]]], Awaitable[None]]] = []

    async def list(self) -> Sequence[Subscription]:
        await self.refresh()
        return sorted(self._recorded.values())

    async def retire(self, address: str) -> int:
        """Stop delivering to an address. Gives how many waiting messages became dead letters."""
        await self.refresh()
        if address in self._recorded:
            return await self._retire(address, float("inf"))
        # A replay, or an attempt that was running at the time, can outlast a retirement.
        if count := await self._bury(address):
            return count
        raise NotFoundError(f"No subscription has the address {address!r}.")

    def declare(self, endpoint: Endpoint) -> None:
        self._declared.append([*declared_by(endpoint)])

    def targets(self, names: Sequence[str], own: Sequence[Endpoint]) -> Sequence[Subscription]:
        """Where to store a message with these wire names, one address for each handler."""
        found: dict[str, Subscription | None] = {}
        for endpoint in own:
            mine = next(declared_by(endpoint))
            identity = self._recorded.get(mine.address, mine).identity
            durable = endpoint.lane.queue.durable
            found[identity] = mine._replace(identity=identity) if durable else None
        for name in names:
            for recorded in self._by_type.get(name, ()):
                found.setdefault(recorded.identity, recorded)
        return [each for each in found.values() if each is not None]

    async def refresh(self) -> None:
        rows = await self._store.fetch(_SQL.read)
        if rows[0][0] > self.version:
            for refresh in self.on_change:
                await refresh()
        if rows[0][0] < self.version:
            return  # A slower read than one that has finished meanwhile.
        self.version = rows[0][0]
        self._recorded = {r[1]: Subscription(*r[1:]) for r in rows if r[1] is not None}
        self._by_type = defaultdict(list)
        for each in self._recorded.values():
            self._by_type[each.type].append(each)

    async def record(self, *, starting: bool = False) -> None:
        """Store this host's subscriptions, and mark them as still declared."""
        if starting:
            self.version = -1
        await self.refresh()
        now, rows = self._clock.time(), []
        for names in self._declared:
            known = [self._recorded[s.address] for s in names if s.address in self._recorded]
            identity = (known or names)[0].identity
            if starting or len(known) < len(names):
                rows += [(*s[:4], identity, s.former, now) for s in names]
        if rows:
            await self._store.execute_many(_SQL.record, sorted(rows))  # Sorted against deadlock.
            await self.refresh()
        elif self._declared:
            addresses = [each.address for names in self._declared for each in names]
            await self._store.execute(_SQL.touch, addresses, now)

    async def retire_undeclared(self, watching_since: float) -> None:
        cutoff = self._clock.time() - RETIRE_AFTER
        mine = {each.address for names in self._declared for each in names}
        unseen = [a for a, s in self._recorded.items() if s.seen_at <= cutoff and a not in mine]
        if unseen and watching_since <= cutoff:
            await asyncio.sleep(0.25)  # If the clock has jumped, live hosts are declaring theirs.
            for address in unseen:
                await self._retire(address, cutoff)
        # A transaction that was open, an attempt that was running or a replay can come after it.
        for (address,) in await self._store.fetch(_SQL.stragglers):
            if count := await self._bury(address):
                log.warning("The retired subscription %r has %d new dead letters", address, count)

    async def _retire(self, address: str, unless_seen_after: float) -> int:
        await self._store.execute(_SQL.remember, address, self._clock.time())
        if not await self._store.execute(_SQL.remove, address, unless_seen_after):
            return 0
        await self.refresh()
        count = await self._bury(address)
        log.warning("Retired the subscription %r, leaving %d dead letters", address, count)
        return count

    async def _bury(self, address: str) -> int:
        count = 0
        while buried := await self._store.execute(_SQL.bury, address, self._clock.time()):
            count += len(buried)
            for tell in self.on_buried:
                await tell(address, buried)
        return count
