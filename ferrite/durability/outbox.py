"""Storing messages: one delivery for each destination, in the sender's own commit."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from hashlib import blake2b

from ferrite.contracts.clock import Clock
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import HostStateError, WiringError
from ferrite.contracts.messages import Event, wire_names
from ferrite.contracts.store import ADVANCE, MessageStore, StaleSubscriptionsError
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import FanOut, NewDelivery, Parcel, Settlement, Write
from ferrite.dispatch.registry import Registry
from ferrite.dispatch.scope import Scope, holds_transaction
from ferrite.durability.committer import Seqs
from ferrite.durability.consumers import Handlers
from ferrite.durability.parcels import Packer
from ferrite.durability.queries import load_queries
from ferrite.durability.subscriptions import Subscription, Subscriptions
from ferrite.durability.worker import Worker

BACKLOG = load_queries(__name__, "sql/backlog.sql")


class StoreOutbox:
    def __init__(
        self,
        registry: Registry,
        packer: Packer,
        subscriptions: Subscriptions,
        handlers: Handlers,
        worker: Worker,
    ) -> None:
        self.store: MessageStore = worker.store
        self.clock: Clock = worker.clock
        self.packer = packer
        self.subscriptions = subscriptions
        self.handlers = handlers
        self.worker = worker
        #: The routes that a message type takes, each as a subscription whose address is a URI.
        self.routes: Callable[[type], Sequence[Subscription]] = lambda kind: ()
        #: Raises if a parcel could not cross the wire.
        self.check_routed: Callable[[Parcel], object] = lambda parcel: None
        #: Each gives addresses whose work `wait_until_settled` must not wait for.
        self.parked: list[Callable[[], Awaitable[Iterable[str]]]] = []
        #: Each describes work that is due, but that its feature has yet to store.
        self.unstored: list[Callable[[], Iterable[str]]] = []
        self._registry = registry
        # By message type: the handlers and the routes that it goes to.
        self._targets: dict[type, tuple[Sequence[Subscription], Sequence[Subscription]]] = {}
        self._targets_version = subscriptions.version

    async def transaction_of(self, scope: Scope) -> Transaction:
        """The attempt's transaction, opened on first use."""
        root = scope.root
        if root.transaction is None:
            if holds_transaction(or_borrowed=self.store.single_writer):
                raise HostStateError(
                    "host.bus.invoke() inside a transactional handler would need a second "
                    "connection, and could wait forever for its own. Add a `bus: Bus` parameter "
                    "and invoke on that, which shares the transaction."
                )
            scope.enter()
            root.transaction = await self.store.begin()
        return root.transaction

    async def check(self, envelope: Envelope) -> None:
        kind = type(envelope.message)
        if any(self._targets_of(kind)):
            self._parcel(envelope)
        elif self._nowhere(kind):
            await self.subscriptions.refresh()  # Another replica may have just brought a handler.
            if self._nowhere(kind):
                raise self._registry.no_handler(kind)

    def _nowhere(self, kind: type) -> bool:
        return not (any(self._targets_of(kind)) or self._registry[kind] or issubclass(kind, Event))

    async def join(self, handle: object) -> Transaction:
        return await self.store.join(handle, savepoint=True)

    async def commit_within(self, envelope: Envelope, handle: object) -> None:
        await self.check(envelope)
        await self.commit((envelope,), (), await self.store.join(handle, savepoint=False))

    async def commit(
        self, envelopes: Sequence[Envelope], writes: Sequence[Write], within: Transaction | None
    ) -> None:
        if within is not None and within.borrowed:
            self._refuse_in_memory(envelopes)

        for envelope in envelopes:
            # Even with no subscriber known, a named message needs the check that it has none.
            if wire_names(type(envelope.message)):
                return await self.store_planned(lambda: self._plan(envelopes), writes, within)
        await self.write([*writes, *self._plan(envelopes)], within)

    async def store_planned(
        self,
        plan: Callable[[], list[NewDelivery]],
        writes: Sequence[Write] = (),
        within: Transaction | None = None,
    ) -> None:
        """Commit `writes` with what `plan` makes of the subscriptions, again if those change."""
        while True:
            try:
                version = FanOut(self.subscriptions.version)
                return await self.write([version, *writes, *plan()], within)
            except StaleSubscriptionsError:
                await self.subscriptions.refresh()

    async def write(self, writes: list[Write], within: Transaction | None = None) -> None:
        """Commit, and then start the new deliveries here or wake a host that can."""
        worker, borrowed = self.worker, within is not None and within.borrowed
        if within is None:
            if not writes:
                return
            require_free_writer(self.store)
        deliveries = []
        for position, write in enumerate(writes):
            if type(write) is NewDelivery:
                # When a caller's transaction commits is not ours to know, so it gets no lease.
                if not borrowed and _is_ready(write) and worker.reserve(write.address):
                    write = writes[position] = write._replace(leased=True)
                deliveries.append(write)
            elif type(write) is Settlement:
                worker.capacity.stand(write)
        seqs: Seqs = [None] * len(deliveries)
        try:
            if within is not None:
                seqs = await within.commit(writes)
            else:
                seqs = await worker.committer.write(writes)
        finally:
            stored = set()
            for delivery, seq in zip(deliveries, seqs, strict=True):
                if delivery.leased:
                    worker.hand_over(delivery, seq)
                elif seq is not None and not borrowed:
                    stored.add(delivery.address if _is_ready(delivery) else ADVANCE)
            if stored:
                worker.offer(stored)

    def _plan(self, envelopes: Sequence[Envelope]) -> list[NewDelivery]:
        deliveries = []
        for envelope in envelopes:
            handlers, routes = self._targets_of(type(envelope.message))
            if handlers or routes:
                parcel, options = self._parcel(envelope), envelope.options
                given, due = options.id is not None, options.due(self.clock.time())
                # What goes out by a route may come back to the handlers here.
                deliveries += addressed(parcel, handlers, given or bool(routes), due)
                if routes:
                    deliveries += addressed(parcel, routes, given, due)
            elif self._nowhere(type(envelope.message)):
                raise self._registry.no_handler(type(envelope.message))
        return deliveries

    def _targets_of(self, kind: type) -> tuple[Sequence[Subscription], Sequence[Subscription]]:
        if self._targets_version != self.subscriptions.version:
            self._targets, self._targets_version = {}, self.subscriptions.version
        found = self._targets.get(kind)
        if found is None:
            own, names, routes = self._registry[kind], wire_names(kind), self.routes(kind)
            if names:
                self.handlers.learn(kind)
                targets = self.subscriptions.targets(names, own)
            else:
                # Packing refuses the message, and says how to name it.
                targets = [_UNNAMED] * any(each.lane.queue.durable for each in own)
            if not issubclass(kind, Event):
                targets, routes = [] if routes else targets[:1], routes[:1]
            found = self._targets[kind] = targets, routes
        return found

    def _parcel(self, envelope: Envelope) -> Parcel:
        """Packed when first checked, so that later changes to the object are not sent."""
        parcel: Parcel | None = vars(envelope).get("_parcel")
        if parcel is None:
            parcel = self.packer.pack(envelope, self.clock.time())
            if envelope.headers and self.routes(type(envelope.message)):
                self.check_routed(parcel)
            vars(envelope)["_parcel"] = parcel
        return parcel

    def _refuse_in_memory(self, envelopes: Sequence[Envelope]) -> None:
        for envelope in envelopes:
            for endpoint in self._registry[type(envelope.message)]:
                if not endpoint.lane.queue.durable:
                    raise WiringError(
                        f"{endpoint.handler.where} is on a queue with durable=False, so it would "
                        f"get {endpoint.message_type.__name__} even if your transaction rolled "
                        "back. Make the queue durable, or send after your commit."
                    )

    async def pending(self) -> Counter[str]:
        if unstored := Counter(each for find in self.unstored for each in find()):
            return unstored
        if self.worker.held:
            return Counter(f"{job} (running)" for job in list(self.worker.held)[:100])
        parked = [address for find in self.parked for address in await find()]
        now, real = self.clock.time(), not self.clock.manual
        rows = await self.store.fetch(BACKLOG.pending, now, real, parked)
        found = Counter(f"{kind} for {destination} ({state})" for kind, destination, state in rows)
        return found + Counter(f"{job} (running)" for job in self.worker.held)


_UNNAMED = Subscription("", "", "", "", "")


def addressed(
    parcel: Parcel, targets: Sequence[Subscription], can_repeat: bool, due: float | None = None
) -> list[NewDelivery]:
    """A delivery to each target, remembered by the inbox if the message's id can come again."""
    return [
        NewDelivery(
            parcel,
            target.address,
            target.destination,
            target.queue,
            due,
            receipt(parcel.message_id, target.identity) if can_repeat else None,
        )
        for target in targets
    ]


def receipt(message_id: str, identity: str) -> bytes:
    """What the inbox knows one message for one destination by."""
    return blake2b(f"{message_id}\0{identity}".encode(), digest_size=20).digest()


def _is_ready(delivery: NewDelivery) -> bool:
    return delivery.due_at is None and delivery.parcel.key is None


def require_free_writer(store: MessageStore) -> None:
    if store.single_writer and holds_transaction(or_borrowed=True):
        raise HostStateError(
            "This call would wait for the store's only writer, which the calling handler holds. "
            "Add a `bus: Bus` parameter and use that, or return Publish(...) or Send(...)."
        )
