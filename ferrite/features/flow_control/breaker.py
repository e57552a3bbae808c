"""A circuit breaker: this host stops running some deliveries while too many of them fail."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from typing import Literal

from ferrite.contracts.clock import Clock, Timer, seconds
from ferrite.contracts.errors import EncodingError, WiringError
from ferrite.contracts.store import BLAMELESS
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff, Retrying, log
from ferrite.dispatch.retry import Retry
from ferrite.durability.capacity import ANY_NUMBER
from ferrite.features.flow_control.settings import CircuitBreaker

Attempt = Callable[..., Awaitable[Outcome]]

# The window moves in this many steps, so its memory does not grow with the traffic.
_STEPS = 20
# These say nothing about what the handlers call.
_NOT_EVIDENCE = (EncodingError, WiringError, *BLAMELESS)


class Breaker:
    """`on_relent` is called whenever it lets more through than before."""

    def __init__(
        self, name: str, settings: CircuitBreaker, clock: Clock, on_relent: Callable[[], None]
    ) -> None:
        self.name = name
        self._settings = settings
        self._clock = clock
        self._on_relent = on_relent
        self._window = seconds(settings.window, "window")
        self._pause = seconds(settings.pause, "pause")
        self._counts = Retry(on=settings.on).matches
        self._timer: Timer | None = None
        self._probe_at = 0.0
        self._probed = asyncio.Event()
        self.reset()

    def reset(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self.state: Literal["closed", "open", "half open", "probing"] = "closed"
        # Each step's start, and its attempts by whether they failed.
        self._recent: deque[tuple[float, Counter[bool]]] = deque()
        self._failed_probes: Counter[str] = Counter()

    @property
    def allowance(self) -> int:
        return ANY_NUMBER if self.state == "closed" else int(self.state == "half open")

    async def run(self, message_id: str, attempt: Attempt, *, parked: bool = False) -> Outcome:
        """Make the attempt or, while the circuit is open, put it off until the next probe."""
        try:
            while self.state == "probing":
                await self._probed.wait()
        except asyncio.CancelledError:
            return Ended.ABANDONED
        if self.state == "open" and (left := self._probe_at - self._clock.time()) > 1e-6:
            return PutOff(left, parked=parked)
        if self.state != "closed":
            return await self._probe(message_id, attempt, parked)
        recent = self._recent
        outcome = await attempt()
        # An attempt from before an outage must not open the circuit again after it.
        if self.state == "closed" and recent is self._recent:
            self._record(self._failed(outcome))
        return outcome

    def _failed(self, outcome: Outcome) -> bool | None:
        """None where the outcome shows neither way."""
        if not isinstance(outcome, Retrying | Dead):
            return False if outcome in (Ended.DONE, Ended.COMMITTED) else None
        if isinstance(outcome.error, _NOT_EVIDENCE):
            return None
        try:
            return bool(self._counts(outcome.error))
        except Exception:
            log.exception("The on= of the circuit breaker of %s raised", self.name)
            return None

    def _record(self, failed: bool | None) -> None:
        if failed is None:
            return
        now, recent = self._clock.time(), self._recent
        while recent and recent[0][0] <= now - self._window:
            recent.popleft()
        if not recent or recent[-1][0] <= now - self._window / _STEPS:
            recent.append((now, Counter()))
        recent[-1][1][failed] += 1
        if failed:
            failures = sum(step[True] for _, step in recent)
            total = sum(step.total() for _, step in recent)
            if total >= self._settings.minimum and failures / total >= self._settings.failure_rate:
                self._open(f"{failures} of {total} attempts failed")

    async def _probe(self, message_id: str, attempt: Attempt, parked: bool) -> Outcome:
        assert self._timer is not None
        self._timer.cancel()
        self.state, self._probed = "probing", asyncio.Event()
        outcome: Outcome = Ended.ABANDONED
        try:
            outcome = await attempt()
        finally:
            self._probed.set()
            if (failed := self._failed(outcome)) is None:
                self._half_open()
        if failed is False:
            log.info("The circuit breaker of %s is closed again", self.name)
            self.reset()
            self._on_relent()
        elif failed:
            assert isinstance(outcome, Retrying | Dead)
            self._open(f"its probe, id {message_id!r}, raised {outcome.error!r}")
            # No attempt is used, or a long outage would bury one message after another. But the
            # fault may be the message's own, so it steps aside for longer each time.
            times = self._failed_probes[message_id]
            self._failed_probes[message_id] += 1
            return PutOff(self._pause * 2**times if times else 0, parked=parked)
        return outcome

    def _open(self, reason: str) -> None:
        log.warning("The circuit breaker of %s opens for %g s: %s", self.name, self._pause, reason)
        self.state, self._probe_at = "open", self._clock.time() + self._pause
        self._timer = self._clock.call_at(self._probe_at, self._half_open)

    def _half_open(self) -> None:
        self.state = "half open"
        self._on_relent()
