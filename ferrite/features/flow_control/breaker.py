"""A circuit breaker: this host stops taking some deliveries while too many of them fail."""

from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal

from ferrite.contracts.clock import Timer, seconds
from ferrite.contracts.errors import EncodingError, WiringError
from ferrite.contracts.lifetime import Check, Health, Part
from ferrite.contracts.store import EVERYTHING, Claim, NoConnectionError
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff, Retrying, log
from ferrite.dispatch.retry import Retry
from ferrite.durability.capacity import ANY_NUMBER
from ferrite.durability.jobs import Consumer
from ferrite.durability.runtime import Durability
from ferrite.durability.worker import Worker
from ferrite.features.flow_control.settings import CircuitBreaker

Attempt = Callable[[Claim, Settlement], Awaitable[Outcome]]

# The window moves in this many steps, so its memory does not grow with the traffic.
_STEPS = 20
# These say nothing about what the handlers call.
_NOT_EVIDENCE = (EncodingError, WiringError, NoConnectionError)


class Breaker:
    def __init__(self, name: str, settings: CircuitBreaker, worker: Worker) -> None:
        self.name = name
        self._settings = settings
        self._worker = worker
        self._window = seconds(settings.window, "window")
        self._pause = seconds(settings.pause, "pause")
        self._counts = Retry(on=settings.on).matches
        self._timer: Timer | None = None
        self.reset()

    def reset(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self.state: Literal["closed", "open", "half open", "probing"] = "closed"
        # Each step's start, and its attempts by whether they failed.
        self._recent: deque[tuple[float, Counter[bool]]] = deque()
        self._failed_probes: Counter[int] = Counter()

    @property
    def allowance(self) -> int:
        return ANY_NUMBER if self.state == "closed" else int(self.state == "half open")

    def guard(self, attempt: Attempt) -> Attempt:
        async def guarded(claim: Claim, completion: Settlement) -> Outcome:
            if self.state == "half open":
                return await self._probe(attempt, claim, completion)
            if self.state != "closed":
                return PutOff(0)
            recent = self._recent
            outcome = await attempt(claim, completion)
            # An attempt from before an outage must not open the circuit again after it.
            if self.state == "closed" and recent is self._recent:
                self._record(self._failed(outcome))
            return outcome

        return guarded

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
        now, recent = self._worker.clock.time(), self._recent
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

    async def _probe(self, attempt: Attempt, claim: Claim, completion: Settlement) -> Outcome:
        self.state = "probing"
        outcome: Outcome = Ended.ABANDONED
        try:
            outcome = await attempt(claim, completion)
        finally:
            if (failed := self._failed(outcome)) is None:
                self._half_open()
        if failed is False:
            log.info("The circuit breaker of %s is closed again", self.name)
            self.reset()
            self._worker.wake((EVERYTHING,))
        elif failed:
            assert isinstance(outcome, Retrying | Dead)
            self._open(f"its probe, id {claim.message_id!r}, raised {outcome.error!r}")
            # No attempt is used, or a long outage would bury one message after another. But the
            # fault may be the message's own, so it steps aside for longer each time.
            times = self._failed_probes[claim.seq]
            self._failed_probes[claim.seq] += 1
            return PutOff(self._pause * 2**times if times else 0)
        return outcome

    def _open(self, reason: str) -> None:
        log.warning("The circuit breaker of %s opens for %g s: %s", self.name, self._pause, reason)
        self.state, clock = "open", self._worker.clock
        self._timer = clock.call_at(clock.time() + self._pause, self._half_open)

    def _half_open(self) -> None:
        self.state = "half open"
        self._worker.wake((EVERYTHING,))


class Breakers(Part):
    """A host's breakers, and the consumers that each one stops."""

    def __init__(self, durability: Durability) -> None:
        self._worker = durability.worker
        self._all: list[Breaker] = []
        self._by_address: dict[str, Breaker] = {}
        durability.outbox.parked.append(self._parked)

    def add(self, name: str, settings: CircuitBreaker) -> Breaker:
        self._all.append(breaker := Breaker(name, settings, self._worker))
        return breaker

    def guard(self, consumer: Consumer, breaker: Breaker) -> None:
        consumer.attempt = breaker.guard(consumer.attempt)
        self._by_address |= dict.fromkeys(consumer.addresses, breaker)
        self._worker.gates.add(self._gate)

    def _gate(self, consumer: Consumer) -> int:
        breaker = self._by_address.get(consumer.addresses[0])
        return ANY_NUMBER if breaker is None else breaker.allowance

    async def _parked(self) -> Iterable[str]:
        if not self._worker.clock.manual:
            return ()  # The pause passes by itself, as a backoff does.
        return [address for address, each in self._by_address.items() if each.state == "open"]

    async def close(self) -> None:
        for breaker in self._all:
            breaker.reset()

    async def report(self, health: Health) -> None:
        # Always ok: restarting this host would mend nothing that it calls.
        for breaker in self._all:
            health.checks[f"circuit breaker of {breaker.name}"] = Check(True, breaker.state)
