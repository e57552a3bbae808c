"""How much more work a host may take, so that replicas share it."""

import asyncio
import sys
import time
from collections import defaultdict
from collections.abc import Callable

from ferrite.contracts.writes import Settlement
from ferrite.dispatch.lanes import Lane
from ferrite.durability.jobs import Consumer

# A lane may hold, beyond its concurrency, what it got through in this many seconds. Quick
# handlers get large batches that way, and slow ones hoard nothing.
_PREFETCH_WINDOW = 0.05
_MOST_PREFETCH = 2_000
_PACE_LASTS = 0.5

#: Gives the most deliveries that a consumer may take now. Whoever opens one must wake the worker.
Gate = Callable[[Consumer], int]
ANY_NUMBER = sys.maxsize


class Capacity:
    def __init__(self, connections: int) -> None:
        self._connections = connections
        # Background work runs on four fifths of the connections. The rest are left to `invoke`.
        self._seats = connections - connections // 5
        self.transactional_lanes: set[Lane] = set()
        #: Connections promised to the claim that is under way.
        self.claiming = 0
        # The transactional work that is claimed, reserved or running, in the lanes that have any.
        self._transactions: dict[Lane, int] = {}
        self._seated: dict[Settlement, Lane] = {}
        self._finished: dict[Lane, int] = {}
        self._finished_before: dict[Lane, int] = {}
        self._window_ends = 0.0

    def start(self) -> None:
        self._seated.clear()
        self._any_seat = asyncio.Semaphore(self._seats)
        self._lane_seat: dict[Lane, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(self._share)
        )

    @property
    def _share(self) -> int:
        """One stuck handler must not take every seat from the others."""
        if len(self.transactional_lanes) == 1:
            return self._seats
        return self._seats - max(self._seats // 8, self._seats > 3)

    async def sit(self, lane: Lane, completion: Settlement) -> None:
        """Wait for a seat, since work that was taken ahead may find them all in use."""
        await self._lane_seat[lane].acquire()
        try:
            await self._any_seat.acquire()
        except BaseException:
            self._lane_seat[lane].release()
            raise
        self._seated[completion] = lane

    def stand(self, completion: Settlement) -> None:
        """The attempt has ended, or is committing and so about to pass its connection on."""
        if lane := self._seated.pop(completion, None):
            self._any_seat.release()
            self._lane_seat[lane].release()

    @property
    def free_seats(self) -> int:
        share = self._share
        return self._seats - self.claiming - sum(min(n, share) for n in self._transactions.values())

    def _room(self, consumer: Consumer) -> int:
        """How many deliveries could start at once."""
        lane = consumer.lane
        room = lane.concurrency - lane.running - lane.waiting
        if not consumer.transactional:
            return room
        return min(room, self.free_seats, self._share - self._transactions.get(lane, 0))

    def _ahead(self, consumer: Consumer) -> int:
        """How many more could start in a moment."""
        pace = self._pace(consumer.lane)
        if consumer.transactional:  # One round of slow attempts that end together is no pace.
            pace -= min(pace, self._share, consumer.lane.concurrency)
        return min(pace, _MOST_PREFETCH)

    def claimable(self, consumer: Consumer, backlogged: bool) -> int:
        room = self._room(consumer)
        ahead = room + self._ahead(consumer)
        if consumer.transactional:
            unused = self._connections - sum(self._transactions.values())
            if not backlogged:
                # It is busy with what it sent itself. To assume a backlog would make one.
                unused = max(unused, self._connections - self._seats)
            return max(room, min(ahead, unused))
        # With work still waiting there is no hurry, and one large claim beats many small ones.
        return ahead if ahead >= consumer.lane.waiting else 0

    def can_keep(self, consumer: Consumer) -> bool:
        """Whether a delivery that this host is storing could start at once, or in a moment."""
        room = self._room(consumer)
        return room > 0 or room + self._ahead(consumer) > 0

    def _pace(self, lane: Lane) -> int:
        if (now := time.monotonic()) > self._window_ends:
            # The pace fades over a few windows, or one pause of the process would end it.
            before = {each: n * 3 // 4 for each, n in self._finished_before.items() if n > 1}
            before |= {each: max(n, before.get(each, 0)) for each, n in self._finished.items()}
            recent = now < self._window_ends + _PACE_LASTS
            self._finished_before, self._finished = before if recent else {}, {}
            self._window_ends = now + _PREFETCH_WINDOW
        return max(self._finished.get(lane, 0), self._finished_before.get(lane, 0))

    def take(self, consumer: Consumer, count: int = 1) -> None:
        """Count work as waiting in its lane. A negative count takes that back."""
        consumer.lane.waiting += count
        if consumer.transactional:
            self._count(consumer.lane, count)

    def finish(self, consumer: Consumer) -> None:
        lane = consumer.lane
        if consumer.transactional:
            self._count(lane, -1)
        self._finished[lane] = self._finished.get(lane, 0) + 1

    def _count(self, lane: Lane, change: int) -> None:
        if count := self._transactions.pop(lane, 0) + change:
            self._transactions[lane] = count
