"""How much waits in each queue of a store."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ferrite.contracts.store import MessageStore
from ferrite.durability.queries import load_queries

_SQL = load_queries(__name__, "sql/depths.sql")

MOST_TIMERS = 100_000


@dataclass
class Depth:
    #: The deliveries that any host may claim, or has claimed, by address.
    ready: Counter[str] = field(default_factory=Counter)
    behind: int = 0
    limited: int = 0
    #: Timers that have run out, and that no host has made ready yet.
    due: int = 0
    retrying: int = 0
    later: int = 0
    oldest_due_at: float = float("inf")

    @property
    def backlog(self) -> int:
        return self.ready.total() + self.behind + self.limited + self.due


async def measure(store: MessageStore, now: float) -> tuple[dict[str, Depth], bool]:
    """Each queue's depth, and whether there were more timers than `MOST_TIMERS` to count."""
    # One at a time, since claims and renewals share these few connections.
    ready, behind, limited = [await store.fetch(q) for q in (_SQL.ready, _SQL.behind, _SQL.limited)]
    timers = await store.fetch(_SQL.timers, now, MOST_TIMERS)
    depths: dict[str, Depth] = defaultdict(Depth)

    def waiting_since(queue: str, due_at: float) -> Depth:
        depths[queue].oldest_due_at = min(depths[queue].oldest_due_at, due_at)
        return depths[queue]

    for queue, address, count, due_at in ready:
        waiting_since(queue, due_at).ready[address] = count
    for queue, count, due_at in behind:
        waiting_since(queue, due_at).behind = count
    for queue, count, due_at in limited:
        waiting_since(queue, due_at).limited = count
    for queue, state, is_due, count, due_at in timers:
        if is_due:
            waiting_since(queue, due_at).due += count
        elif state == "retrying":
            depths[queue].retrying += count
        else:
            depths[queue].later += count
    return dict(depths), sum(row[3] for row in timers) >= MOST_TIMERS
