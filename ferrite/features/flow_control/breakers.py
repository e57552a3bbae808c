"""Putting a host's circuit breakers around the work of its queues and listeners."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.lifetime import Check, Health, Part
from ferrite.contracts.store import EVERYTHING
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.outcomes import Outcome
from ferrite.durability.capacity import ANY_NUMBER
from ferrite.durability.jobs import Consumer
from ferrite.durability.runtime import Durability
from ferrite.features.flow_control.breaker import Attempt, Breaker
from ferrite.features.flow_control.settings import CircuitBreaker


class Breakers(Part):
    def __init__(self, breakers: Iterable[Breaker] = ()) -> None:
        self._all = list(breakers)

    async def close(self) -> None:
        for breaker in self._all:
            breaker.reset()

    async def report(self, health: Health) -> None:
        # Always ok: restarting this host would mend nothing that it calls.
        for breaker in self._all:
            health.checks[f"circuit breaker of {breaker.name}"] = Check(True, breaker.state)


class QueueBreakers(Breakers):
    """While one is open, this host claims none of its queue's work."""

    def __init__(self, durability: Durability, settings: Mapping[str, CircuitBreaker]) -> None:
        super().__init__()
        self._worker = durability.worker
        self._settings = settings
        self._by_address: dict[str, Breaker] = {}
        durability.outbox.parked.append(self._parked)

    def guard(self, consumer: Consumer) -> None:
        """Does nothing unless the consumer's queue has a breaker, or the second time."""
        queue, worker = consumer.lane.queue.name, self._worker
        if queue not in self._settings or consumer.addresses[0] in self._by_address:
            return
        name = f"handler {consumer.destination}" if queue == "default" else f"queue {queue}"
        breaker = next((each for each in self._all if each.name == name), None)
        if breaker is None:
            wake = partial(worker.wake, (EVERYTHING,))
            self._all.append(breaker := Breaker(name, self._settings[queue], worker.clock, wake))
        inner, run = consumer.attempt, breaker.run
        consumer.attempt = lambda claim, done: run(claim.message_id, partial(inner, claim, done))
        self._by_address |= dict.fromkeys(consumer.addresses, breaker)
        worker.gates.add(self._gate)

    def _gate(self, consumer: Consumer) -> int:
        breaker = self._by_address.get(consumer.addresses[0])
        return ANY_NUMBER if breaker is None else breaker.allowance

    async def _parked(self) -> Iterable[str]:
        if not self._worker.clock.manual:
            return ()  # The pause passes by itself, as a backoff does.
        return [address for address, each in self._by_address.items() if each.state == "open"]


def guard_listeners(dispatcher: Dispatcher, settings: Mapping[str, CircuitBreaker]) -> Breakers:
    """A listener's messages share their queues with others, so they are put off one by one.

    Its backlog or its prefetch then fills up, which leaves the rest with the broker.
    """
    clock = dispatcher.clock
    by_uri = {
        u: Breaker(f"listener {u}", each, clock, lambda: None) for u, each in settings.items()
    }

    async def around(inner: Attempt, endpoint: Endpoint, envelope: Envelope, *rest: Any) -> Outcome:
        attempt = partial(inner, endpoint, envelope, *rest)
        if (breaker := by_uri.get(envelope.origin)) is None:
            return await attempt()
        # A stopping host would sit out the pause for work in memory, which the broker still has.
        return await breaker.run(envelope.id, attempt, parked=not endpoint.lane.durable)

    dispatcher.wrap_attempts(around)
    return Breakers(by_uri.values())
