"""Rate and concurrency limits around a handler's attempts."""

import asyncio
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from operator import attrgetter
from typing import Any
from uuid import UUID

from ferrite.contracts.clock import Timer, seconds
from ferrite.contracts.errors import StoreError, WiringError
from ferrite.contracts.lifetime import Part
from ferrite.contracts.messages import wire_names
from ferrite.contracts.store import Claim
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.lanes import cancel, spawn
from ferrite.dispatch.outcomes import Ended, Outcome, PutOff, after_failure
from ferrite.durability.capacity import ANY_NUMBER
from ferrite.durability.jobs import Consumer
from ferrite.durability.runtime import Durability
from ferrite.features.flow_control.lines import RECHECK, SQL, Line, Lines
from ferrite.features.flow_control.settings import Limit, RateLimit

# Seconds between looks by a host with no limits, for work that a removed one left waiting.
_RARELY = 30.0


class Limiter(Part):
    def __init__(self, durability: Durability) -> None:
        self._worker = durability.worker
        self._packer = durability.packer
        self._lines = Lines(self._worker, self._check_at)
        # Each limit's line, with no key in its name.
        self._known: dict[str, Line] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._due = asyncio.Event()
        self._timer: Timer | None = None
        self._timer_at = math.inf
        durability.outbox.parked.append(self._catch_up)

    def limit(self, endpoint: Endpoint, consumer: Consumer, limits: Sequence[Limit]) -> None:
        """Have the consumer's attempts wait for a slot of each limit."""
        inner, lines, kind = consumer.attempt, self._lines, endpoint.message_type
        # A delivery keeps its slots while it waits for the next, so those of its own key come
        # first: waiting for them must keep nothing from the other keys.
        ordered = sorted(limits, key=lambda each: (each.key is None, isinstance(each, RateLimit)))
        rules = [self._rule(endpoint, consumer, *each) for each in enumerate(ordered)]
        keyed = any(key for _, key in rules)

        async def attempt(claim: Claim, completion: Settlement) -> Outcome:
            try:
                message = self._packer.unpack(claim, kind).message if keyed else None
                own = [_for_key(line, key(message)) if key else line for line, key in rules]
            except Exception as error:
                return after_failure(endpoint.handler.retry, error, claim.failures + 1)
            try:
                if not await self._enter(own, claim):
                    return Ended.LOST  # It waits in a line now.
            except Exception as error:
                self._worker.troubled(error)
                return PutOff(self._worker.store.poll_interval)
            outcome = await inner(claim, completion)
            # The outcome must get out whatever happens here. The slot then frees itself.
            with suppress(Exception, asyncio.CancelledError):
                for line in own:
                    if line.window is None:
                        await lines.leave(line, claim)
            return outcome

        consumer.attempt = attempt

    async def _enter(self, lines: Sequence[Line], claim: Claim) -> bool:
        # A rate limit counts a start only once every limit has agreed to it.
        *earlier, last = lines
        steps = [(line, False) for line in earlier]
        steps += [(last, True), *((line, True) for line in earlier if line.window)]
        for line, starting in steps:
            if not await self._lines.apply(line, claim, starting=starting):
                return False
        return True

    def _rule(
        self, endpoint: Endpoint, consumer: Consumer, rank: int, limit: Limit
    ) -> tuple[Line, Callable[[Any], Any] | None]:
        window = seconds(limit.per, "per") if isinstance(limit, RateLimit) else None
        # Two commands' handlers may share a name. The count is left out, so that changing it
        # keeps what has been counted.
        kinds = wire_names(next(iter(endpoint.handler.takes)))[:1]
        name = f"{rank:03} {_digest(repr((endpoint.name, *kinds, window, limit.key is None)))}"
        line = self._known[name] = Line(name, consumer.addresses[0], limit.count, window)
        return line, attrgetter(limit.key) if isinstance(limit.key, str) else limit.key

    async def start(self, consume: bool) -> None:
        if consume:
            self._due = asyncio.Event()
            self._tasks.append(spawn(self._watch()))

    async def close(self) -> None:
        await cancel(self._tasks)
        if self._lines.tasks:
            await asyncio.wait(self._lines.tasks.values(), timeout=2)
        self._clear_timer()

    async def _watch(self) -> None:
        while True:
            self._due.clear()
            try:
                await self._check_due_lines()
            except StoreError as error:
                self._worker.troubled(error)
            # Polled as well, since the host that set a line's timer may have gone.
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    self._worker.store.poll_interval if self._known else _RARELY
                ):
                    await self._due.wait()

    async def _check_due_lines(self) -> None:
        worker = self._worker
        while rows := await worker.store.fetch(SQL.soonest, list(worker.consumers)):
            due = [row for row in rows if row[2] <= worker.clock.time() + 1e-6]
            if not due:
                return self._check_at(rows[0][2])
            await asyncio.gather(*(self._check(name, address) for name, address, _ in due))

    async def _check(self, name: str, address: str) -> None:
        # A limit that this code no longer has lets all of its line through.
        rule = self._known.get(name.partition(":")[0], Line("", "", ANY_NUMBER, None))
        await self._lines.check(rule._replace(name=name, address=address))

    async def _catch_up(self) -> Iterable[str]:
        """Parks nothing, but has `wait_until_settled` see what a `ManualClock` has made due."""
        worker = self._worker
        if self._known and worker.clock.manual:
            await self._check_due_lines()
            for name, address, at in await worker.store.fetch(SQL.soonest, list(worker.consumers)):
                if at <= worker.clock.time() + RECHECK:  # Its holders may be on their way out.
                    await self._check(name, address)
        return ()

    def _check_at(self, when: float) -> None:
        if self._tasks and when < self._timer_at:
            self._clear_timer()
            self._timer, self._timer_at = self._worker.clock.call_at(when, self._ring), when

    def _ring(self) -> None:
        self._clear_timer()
        self._due.set()

    def _clear_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer, self._timer_at = None, math.inf


def _for_key(line: Line, key: object) -> Line:
    if not (key is None or isinstance(key, str | int | UUID)):
        raise WiringError(
            f"A limit's key must be a str, int, UUID or None, not a {type(key).__name__}. "
            "Give key= a function that converts it."
        )
    text = str.__str__(key) if isinstance(key, str) else str(key)
    return line._replace(name=f"{line.name}:{_digest(text)}")


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
