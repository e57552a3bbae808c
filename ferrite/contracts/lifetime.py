"""What a host starts, stops and asks about its health."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta


@dataclass(frozen=True)
class Check:
    ok: bool
    detail: str = ""


@dataclass
class Health:
    """How a host is doing now."""

    #: By part: "host", "store", and one for each transport and listener.
    checks: dict[str, Check] = field(default_factory=dict)
    #: Deliveries that are due and not finished, in memory and in the store.
    backlog: int = 0
    #: How long the oldest of the stored ones has been due.
    oldest_due_age: timedelta | None = None

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks.values())

    def __bool__(self) -> bool:
        return self.ok


class Part:
    """Something that lives as long as its host runs. Parts start in order and end in reverse."""

    async def start(self, consume: bool) -> None:
        """Connect and begin. If this raises, `close` is still called."""

    async def drain(self) -> None:
        """Take no new work, and return once the running work is done. Cancelled at the deadline."""

    async def close(self) -> None:
        """Give up what still runs and disconnect. The part may be started again later."""

    def runs(self, task: "asyncio.Task[object] | None") -> bool:
        """Whether the task is application code of this part's, which a stop would wait for."""
        return False

    async def report(self, health: Health) -> None:
        """Add this part's state. Must not raise."""
