"""How much more work a host may take, so that replicas share it."""

import sys
import time
from collections import Counter
from collections.abc import Callable

from ferrite.dispatch.lanes import Lane
from ferrite.durability.jobs import Consumer

# A lane may hold, beyond its concurrency, what it got through in this many seconds. Quick
# handlers get large batches that way, and slow ones hoard nothing.
_PREFETCH_WINDOW = 0.05
_MOST_PREFETCH = 2_000

#: Gives the most deliveries that a consumer may take now. Whoever opens one must wake the worker.
Gate = Callable[[Consumer], int]
ANY_NUMBER = sys.maxsize


class Capacity:
    def __init__(self, connections: int) -> None:
        # A fifth of the connections stay free for `invoke`.
        self._connections = connections - connections // 5
        #: Connections that claimed, reserved or running work will use.
        self.transactions = 0
        self.transactional_lanes: set[Lane] = set()
        self._by_lane: Counter[Lane] = Counter()
        self._finished: dict[Lane, int] = {}
        self._finished_before: dict[Lane, int] = {}
        self._window_ends = 0.0

    @property
    def free_connections(self) -> int:
        return self._connections - self.transactions

    def room(self, consumer: Consumer) -> int:
        """How many deliveries could start at once."""
        lane = consumer.lane
        room = lane.concurrency - lane.running - lane.waiting
        if not consumer.transactional:
            return room
        # One slow handler must not take every connection from the others.
        share = self._connections
        if len(self.transactional_lanes) > 1:
            share -= share // 4
        return min(room, self.free_connections, share - self._by_lane[lane])

    def claimable(self, consumer: Consumer) -> int:
        lane, room = consumer.lane, self.room(consumer)
        if consumer.transactional:
            return room
        # With work still waiting there is no hurry, and one large claim beats many small ones.
        room += min(self._pace(lane), _MOST_PREFETCH)
        return room if room >= lane.waiting else 0

    def can_keep(self, consumer: Consumer) -> bool:
        """Whether a delivery that this host is storing could start at once, or in a moment."""
        room = self.room(consumer)
        most = self._connections if consumer.transactional else _MOST_PREFETCH
        return room > 0 or room + min(self._pace(consumer.lane), most) > 0

    def _pace(self, lane: Lane) -> int:
        if (now := time.monotonic()) > self._window_ends:
            recent = now < self._window_ends + _PREFETCH_WINDOW
            self._finished_before, self._finished = self._finished if recent else {}, {}
            self._window_ends = now + _PREFETCH_WINDOW
        return max(self._finished.get(lane, 0), self._finished_before.get(lane, 0))

    def take(self, consumer: Consumer, count: int = 1) -> None:
        """Count work as waiting in its lane. A negative count takes that back."""
        consumer.lane.waiting += count
        if consumer.transactional:
            self.transactions += count
            self._by_lane[consumer.lane] += count

    def finish(self, consumer: Consumer) -> None:
        lane = consumer.lane
        if consumer.transactional:
            self.transactions -= 1
            self._by_lane[lane] -= 1
        self._finished[lane] = self._finished.get(lane, 0) + 1
