"""The one worker loop: advance timers and keys, claim what there is room for, and run it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import suppress

from ferrite.contracts.clock import Clock, Timer
from ferrite.contracts.store import ADVANCE, EVERYTHING, Claim, MessageStore, Want
from ferrite.contracts.writes import NewDelivery
from ferrite.dispatch.lanes import PATIENCE, Lane, Scheduler, cancel, spawn
from ferrite.dispatch.outcomes import Ended, log
from ferrite.durability.capacity import ANY_NUMBER, Capacity, Gate
from ferrite.durability.committer import Committer
from ferrite.durability.jobs import Consumer, StoredJob, Work
from ferrite.durability.lingering import WORTH_A_TRIP, linger
from ferrite.durability.wakeups import Announcer

_MOST_PER_CLAIM = 1_000


class _Seqs(Collection[int]):
    """The held deliveries as they are when read: more may come while a claim awaits its turn."""

    def __init__(self, held: set[StoredJob]) -> None:
        self._held = held

    def __len__(self) -> int:
        return len(self._held)

    def __iter__(self) -> Iterator[int]:
        return iter([job.claim.seq for job in self._held])

    def __contains__(self, seq: object) -> bool:
        return seq in list(self)


class Worker:
    def __init__(self, store: MessageStore, clock: Clock) -> None:
        self.store = store
        self.clock = clock
        self.consumers: dict[str, Consumer] = {}
        self.consuming = False
        #: Whether the time to finish is over, and what still runs is being cancelled.
        self.closing = False
        #: The deliveries whose lease this host keeps: waiting, running or being settled.
        self.held: set[StoredJob] = set()
        self.committer = Committer(store)
        self.on_dead: Callable[[StoredJob, BaseException], None] = lambda job, error: None
        self.gates: set[Gate] = set()
        #: Awaited before the next claim whenever anything in the store may have changed.
        self.refreshers: list[Callable[[], Awaitable[None]]] = []
        self._must_refresh = False
        self._announcer = Announcer(store)
        self._scheduler = Scheduler()
        # The addresses that may have ready deliveries, and those in the claim that is under way.
        self._hinted: set[str] = set()
        self._claiming: set[str] = set()
        # Those that had more than this host had room for, when it last looked.
        self._backlogged: set[str] = set()
        self._last_claimed = 0
        self._must_advance = False
        self._timer: Timer | None = None
        self._trouble, self._trouble_ends = "", 0.0
        self._tasks: list[asyncio.Task[None]] = []
        self.capacity = Capacity(store.connections)
        self._stirred = asyncio.Event()

    def add(self, consumer: Consumer) -> None:
        self.consumers |= dict.fromkeys(consumer.addresses, consumer)
        if consumer.transactional:
            self.capacity.transactional_lanes.add(consumer.lane)

    def start(self) -> None:
        self.consuming, self.closing = True, False
        self.suspects = asyncio.Lock()
        self.capacity.start()
        self._stirred = asyncio.Event()
        self._tasks = [spawn(self._work()), spawn(self._poll()), spawn(self._renew())]

    def wake(self, addresses: Collection[str]) -> None:
        """Look for work at these addresses."""
        if EVERYTHING in addresses:
            addresses, self._must_refresh = (ADVANCE, *self.consumers), True
        self._must_advance |= ADVANCE in addresses
        known = (address for address in addresses if address in self.consumers)
        self._hinted.update(self._not_shut(known) if self.gates else known)
        self._stirred.set()

    def allowance(self, consumer: Consumer) -> int:
        """The most deliveries that the gates let a consumer take now."""
        return min((gate(consumer) for gate in self.gates), default=ANY_NUMBER)

    def _not_shut(self, addresses: Iterable[str]) -> set[str]:
        return {address for address in addresses if self.allowance(self.consumers[address])}

    def offer(self, addresses: Collection[str]) -> None:
        """This host has stored work: take it here if there is room, or else tell the others."""
        news = [each for each in addresses if each not in self._backlogged or not self.consuming]
        if len(news) < len(addresses):
            self._announcer.remind(self._backlogged.intersection(addresses))
        self._announcer.announce(each for each in news if not self._can_take(each))
        self.wake(addresses)

    def _can_take(self, address: str) -> bool:
        if address == ADVANCE or not self.consuming:
            return self.consuming
        consumer = self.consumers.get(address)
        if consumer is None or (self.gates and not self.allowance(consumer)):
            return False
        return self.capacity.can_keep(consumer)

    def reserve(self, address: str) -> bool:
        """Keep a slot for a delivery about to be stored, unless it would overtake waiting ones."""
        if address in self._backlogged or not self._can_take(address):
            return False
        consumer = self.consumers[address]
        # Passing rows that a claim is about to fetch is harmless, but not in a single file.
        if consumer.lane.concurrency == 1 and address in self._hinted | self._claiming:
            return False
        self.capacity.take(consumer)
        return True

    def hand_over(self, delivery: NewDelivery, seq: int | None) -> None:
        """Run a delivery in its reserved slot, or give the slot up if it was not stored."""
        consumer = self.consumers[delivery.address]
        self.capacity.take(consumer, -1)
        if seq is not None:
            self._run([Claim(seq, 1, delivery.address, 1, 0, 0, *delivery.parcel)])
        elif self._hinted:
            self._stirred.set()

    def _run(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            consumer = self.consumers[claim.address]
            job = StoredJob(self, consumer, claim)
            self.held.add(job)
            if self.consuming:
                self.capacity.take(consumer)
                self._scheduler.submit(job, consumer.lane, claim.priority)
            else:
                job.settle(Ended.ABANDONED)

    def submit(self, job: Work, priority: int) -> None:
        """Run work that is no single delivery in a slot of its consumer's lane."""
        self.capacity.take(job.consumer)
        self._scheduler.submit(job, job.consumer.lane, priority)

    def vacate(self, job: Work) -> None:
        """The job's attempt has ended, which frees its slot."""
        self._scheduler.finished(job, job.consumer.lane)
        self.capacity.finish(job.consumer)
        if self._hinted:
            self._stirred.set()

    def runs(self, task: "asyncio.Task[object] | None") -> bool:
        return task in self._scheduler.tasks.values()

    def forget(self, job: StoredJob, moved: bool) -> None:
        """The job is settled. `moved` says that this set a timer, freed a key or made it ready."""
        self.held.discard(job)
        if moved:
            self.offer((ADVANCE, job.claim.address))

    @property
    def trouble(self) -> str | None:
        """How the store has just failed. What fails is tried again well within a second."""
        return self._trouble if time.monotonic() < self._trouble_ends else None

    def troubled(self, error: Exception) -> None:
        if str(error) != self.trouble:
            log.warning("The message store failed, and is tried again: %r", error)
        self._trouble, self._trouble_ends = str(error), time.monotonic() + 1

    async def _work(self) -> None:
        while self.consuming:
            await self._stirred.wait()
            if self._last_claimed < WORTH_A_TRIP:
                await linger()
            self._stirred.clear()
            try:
                if self._must_refresh and self.consuming:
                    self._must_refresh = False
                    for refresh in self.refreshers:
                        await refresh()
                if self._must_advance and self.consuming:
                    await self._advance()
                if self._hinted and self.consuming:
                    await self._claim()
            except Exception as error:
                self.troubled(error)
                await asyncio.sleep(0.2)
                self.wake((EVERYTHING,))

    async def _advance(self) -> None:
        self._must_advance = False
        addresses, next_due = await self.store.advance()
        self.offer(addresses)
        if self._timer is not None:
            self._timer.cancel()
        if next_due is not None:
            self._timer = self.clock.call_at(next_due, lambda: self.wake((ADVANCE,)))

    async def _claim(self) -> None:
        capacity, wants = self.capacity, []
        groups: dict[tuple[Lane, bool], int] = {}
        if self.gates:
            self._hinted = self._not_shut(self._hinted)
        for address in self._hinted:
            consumer = self.consumers[address]
            most = min(self.allowance(consumer), _MOST_PER_CLAIM) if self.gates else _MOST_PER_CLAIM
            if (room := min(capacity.claimable(consumer, address in self._backlogged), most)) > 0:
                group = groups.setdefault((consumer.lane, consumer.transactional), len(groups))
                wants.append(Want(address, group, room, consumer.transactional))
            else:
                self._backlogged.add(address)
        if not wants:
            return
        self._claiming = {want.address for want in wants}
        self._hinted -= self._claiming
        # Set aside, so that hand-overs during the claim cannot promise the same connections.
        limits = [want.limit for want in wants if want.transactional]
        connections = capacity.claiming = max(capacity.free_seats, *limits) if limits else 0
        try:
            rows = await self.store.claim(wants, connections, _Seqs(self.held))
        finally:
            capacity.claiming, self._claiming = 0, set()
        claims = sorted(map(Claim._make, rows))
        self._last_claimed = len(claims)
        self._run(claims)
        # A claim that met a limit may have left more behind, for this host and the others.
        got = dict.fromkeys(groups.values(), 0)
        group_of = {want.address: want.group for want in wants}
        for claim in claims:
            got[group_of[claim.address]] += 1
        spent = sum(got[group] for (_, needs), group in groups.items() if needs) >= connections
        more = [w.address for w in wants if got[w.group] >= w.limit or (w.transactional and spent)]
        self._backlogged = (self._backlogged - group_of.keys()) | {*more}
        if more:
            self.wake(more)
            self._announcer.remind(more)

    async def _poll(self) -> None:
        while True:
            self.wake((EVERYTHING,))
            await asyncio.sleep(self.store.poll_interval)

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self.store.lease / 4)
            try:
                if self.held:
                    await self.store.renew([(job.claim.seq, job.claim.fence) for job in self.held])
            except Exception as error:
                self.troubled(error)

    async def drain(self) -> None:
        """Claim no more, hand back what has not started, and wait for the rest."""
        self._stop_claiming()
        while self.held:
            await asyncio.sleep(0.005)

    def _stop_claiming(self) -> None:
        self.consuming = False
        self._stirred.set()
        for lane in {consumer.lane for consumer in self.consumers.values()}:
            for job in lane.drain():
                assert isinstance(job, Work)
                self.capacity.take(job.consumer, -1)
                job.settle(Ended.ABANDONED)

    async def close(self) -> None:
        """Cancel what still runs, and hand it back to the store with no attempt used."""
        self.closing = True
        self._stop_claiming()
        for job in await self._scheduler.cancel_running(PATIENCE):
            log.error("The host stopped while %s ignored its cancellation", job)
        if self._tasks:
            # A claim in flight must arrive, or its rows would wait out their leases.
            await asyncio.wait(self._tasks[:1], timeout=2)
        with suppress(TimeoutError):
            async with asyncio.timeout(5):
                await self.committer.flush()
                await self._announcer.flush()
        if self.held:
            log.warning(
                "%d deliveries could not be handed back; their leases lapse", len(self.held)
            )
            self.held.clear()
        if self._timer is not None:
            self._timer.cancel()
        await cancel(self._tasks)
