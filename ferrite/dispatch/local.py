"""Deliveries that live in memory: back-pressure, key order, delays, retries and dead letters."""

import asyncio
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from ferrite.contracts.clock import Timer
from ferrite.contracts.dead_letters import DeadLetter, Failure
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.ids import new_id
from ferrite.contracts.messages import wire_names
from ferrite.contracts.options import NO_OPTIONS
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.lanes import Lane, Scheduler, in_background
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff, Retrying, expired, log, report

if TYPE_CHECKING:
    from ferrite.dispatch.dispatcher import Dispatcher

#: How many dead letters stay in memory. The oldest makes way, with a line in the log.
DEAD_LETTER_LIMIT = 1_000


class LocalDelivery:
    """One message for one handler."""

    failures = 0
    expires_at: float | None = None
    holds_key = False

    def __init__(self, queues: "LocalQueues", endpoint: Endpoint, envelope: Envelope) -> None:
        self.queues = queues
        self.endpoint = endpoint
        self.envelope = envelope

    async def run(self) -> None:
        queues = self.queues
        outcome: Outcome = Ended.ABANDONED
        try:
            if self.expires_at is not None and self.expires_at <= queues.clock.time():
                outcome = expired()
            else:
                outcome = await queues.dispatcher.attempt(
                    self.endpoint, self.envelope, self.failures + 1, self.failures
                )
        finally:
            queues.scheduler.finished(self, self.endpoint.lane)
            if outcome is not Ended.DONE or self.holds_key:
                queues.settle(self, outcome)
            queues.active -= 1
            if not queues.active and queues.watchers:
                queues.notify_settled()

    @property
    def key(self) -> tuple[str, str | None]:
        return self.endpoint.lane.queue.name, self.envelope.options.key

    @property
    def type_name(self) -> str:
        message_type = self.endpoint.message_type
        return (*wire_names(message_type), message_type.__name__)[0]

    def __str__(self) -> str:
        return f"{self.endpoint.message_type.__name__} for {self.endpoint.name}"


class LocalQueues:
    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.dispatcher = dispatcher
        self.clock = dispatcher.clock
        self.registry = dispatcher.registry
        self.scheduler = Scheduler()
        #: Deliveries that are ready, running, or waiting out a real backoff. The rest are parked,
        #: or behind a key whose holder is counted or parked.
        self.active = 0
        self.watchers: list[asyncio.Future[None]] = []
        self.dead: OrderedDict[str, tuple[DeadLetter, LocalDelivery]] = OrderedDict()
        self._behind: dict[tuple[str, str | None], deque[LocalDelivery]] = {}
        # Each with whether it counts as active.
        self._timers: dict[LocalDelivery, tuple[Timer, bool]] = {}

    def full_lane(self, envelopes: Sequence[Envelope]) -> Lane | None:
        """A lane that the caller must wait for. Background work never waits: it could deadlock."""
        for envelope in envelopes:
            for endpoint in self.registry[type(envelope.message)]:
                lane = endpoint.lane
                if lane.waiting >= lane.queue.capacity and not lane.queue.durable:
                    later = envelope.options.due(self.clock.time()) is not None
                    if not later and not in_background.get():
                        return lane
        return None

    async def wait_for_room(self, envelopes: Sequence[Envelope]) -> None:
        """Return when `accept` would overfill no lane, provided that it is called at once."""
        while lane := self.full_lane(envelopes):
            turn = asyncio.get_running_loop().create_future()
            lane.publishers.append(turn)
            try:
                await turn
            finally:
                self.scheduler.touch(lane)  # Passes the turn on if this caller does not use it.

    def accept(self, envelopes: Sequence[Envelope]) -> None:
        for envelope in envelopes:
            options = envelope.options
            for endpoint in self.registry[type(envelope.message)]:
                lane = endpoint.lane
                if lane.queue.durable:
                    continue
                delivery = LocalDelivery(self, endpoint, envelope)
                if options is NO_OPTIONS:
                    lane.waiting += 1
                    self.active += 1
                    self.scheduler.submit(delivery, lane)
                    continue
                now = self.clock.time()
                delivery.expires_at = options.expiry(now)
                if (due := options.due(now)) is None:
                    self._join(delivery)
                else:
                    timer = self.clock.call_at(due, partial(self._on_due, delivery))
                    self._timers[delivery] = timer, False

    def _on_due(self, delivery: LocalDelivery) -> None:
        del self._timers[delivery]
        self._join(delivery)

    def _join(self, delivery: LocalDelivery) -> None:
        delivery.endpoint.lane.waiting += 1
        if delivery.envelope.options.key is not None and not delivery.holds_key:
            if delivery.key in self._behind:
                self._behind[delivery.key].append(delivery)
                return
            self._behind[delivery.key] = deque()
            delivery.holds_key = True
        self._make_ready(delivery)

    def _make_ready(self, delivery: LocalDelivery) -> None:
        self.active += 1
        self.scheduler.submit(delivery, delivery.endpoint.lane, delivery.envelope.options.priority)

    def _release_key(self, delivery: LocalDelivery) -> None:
        if delivery.holds_key:
            delivery.holds_key = False
            if behind := self._behind.get(delivery.key):
                successor = behind.popleft()
                successor.holds_key = True
                self._make_ready(successor)
            else:
                self._behind.pop(delivery.key, None)

    def settle(self, delivery: LocalDelivery, outcome: Outcome) -> None:
        if outcome is Ended.DONE:
            self._release_key(delivery)
            return
        if isinstance(outcome, PutOff):
            self._run_again(delivery, outcome.delay, outcome.parked)
            return
        if isinstance(outcome, Ended):
            # Kept as a dead letter, so that it holds its key and a restarted host can replay it.
            outcome = Dead(asyncio.CancelledError("The attempt was abandoned while it ran."))
        delivery.failures += 1
        envelope, name = delivery.envelope, delivery.endpoint.name
        report(outcome, name, delivery.type_name, envelope.id, envelope.correlation_id)
        if isinstance(outcome, Retrying):
            self._run_again(delivery, outcome.delay, parked=False)
        else:
            self._bury(delivery, outcome)

    def _run_again(self, delivery: LocalDelivery, delay: float, parked: bool) -> None:
        delivery.endpoint.lane.waiting += 1
        if not delay:
            self._make_ready(delivery)
            return
        counted = not (parked or self.clock.manual)
        self.active += counted
        timer = self.clock.call_at(self.clock.time() + delay, partial(self._on_rested, delivery))
        self._timers[delivery] = timer, counted

    def _on_rested(self, delivery: LocalDelivery) -> None:
        self.active -= self._timers.pop(delivery)[1]
        self._make_ready(delivery)

    def _bury(self, delivery: LocalDelivery, outcome: Dead) -> None:
        envelope, queue = delivery.envelope, delivery.endpoint.lane.queue
        letter = DeadLetter(
            id=new_id(),
            message_id=envelope.id,
            message_type=delivery.type_name,
            destination=delivery.endpoint.name,
            queue=queue.name,
            key=envelope.key,
            correlation_id=envelope.correlation_id,
            attempts=delivery.failures,
            failed_at=self.clock.now(),
            headers=dict(envelope.headers),
            message=envelope.message,
            exception=outcome.error,
            **vars(Failure.of(outcome.error)),
        )
        self.dead[letter.id] = letter, delivery
        if outcome.expired or not queue.dead_letters_hold_keys:
            self._release_key(delivery)
        if len(self.dead) > DEAD_LETTER_LIMIT:
            oldest = next(iter(self.dead.values()))[0]
            log.error("Memory holds only %d dead letters; dropped %r", DEAD_LETTER_LIMIT, oldest)
            self.discard(oldest.id)
        for observer in self.dispatcher.observers:
            observer.dead_lettered(letter)

    def replay(self, id: str) -> None:
        delivery = self.dead.pop(id)[1]
        delivery.failures, delivery.expires_at = 0, None
        self._join(delivery)

    def discard(self, id: str) -> None:
        self._release_key(self.dead.pop(id)[1])

    async def wait_until_idle(self) -> None:
        while self.active:
            watcher = asyncio.get_running_loop().create_future()
            self.watchers.append(watcher)
            try:
                await watcher
            finally:
                self.watchers.remove(watcher)

    def notify_settled(self) -> None:
        for watcher in self.watchers:
            if not watcher.done():
                watcher.set_result(None)

    def _lanes(self) -> set[Lane]:
        return {h.lane for h in self.registry.handlers if not h.lane.queue.durable}

    def pending(self) -> Counter[str]:
        """The active deliveries, counted by description."""
        ready = [j for n in self._lanes() for j in (*n.ordinary, *(r[2] for r in n.ranked))]
        return Counter(
            [f"{job} (running)" for job in self.scheduler.tasks]
            + [f"{job} (queued)" for job in ready]
            + [f"{job} (to be retried)" for job, (_, counted) in self._timers.items() if counted]
        )

    def abandon_waiting(self, refusal: Exception) -> None:
        """Drop and log all that is not running, and fail the publishers that wait for room."""
        dropped: list[object] = list(self._timers)
        for timer, counted in self._timers.values():
            timer.cancel()
            self.active -= counted
        self._timers.clear()
        for behind in self._behind.values():
            dropped += behind
            behind.clear()
        for lane in self._lanes():
            ready = lane.drain()
            dropped += ready
            self.active -= len(ready)
            lane.waiting = 0
            while lane.publishers:
                if not (publisher := lane.publishers.popleft()).done():
                    publisher.set_exception(refusal)
        for delivery in dropped:
            assert isinstance(delivery, LocalDelivery)
            self._release_key(delivery)
            log.error("The host stopped and abandoned %s, id %r", delivery, delivery.envelope.id)
        self.notify_settled()
