"""Deliveries that live in memory: back-pressure, key order, delays, retries and dead letters."""

import asyncio
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ferrite.contracts.dead_letters import DeadLetter, Failure
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.ids import new_id
from ferrite.contracts.messages import shown_name
from ferrite.contracts.options import NO_OPTIONS
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.lanes import Lane, Scheduler, in_background
from ferrite.dispatch.outcomes import (
    ABANDONED,
    DONE,
    Dead,
    Ended,
    Outcome,
    PutOff,
    Retrying,
    about,
    expired,
    log,
    report,
)
from ferrite.dispatch.timetable import Timetable

if TYPE_CHECKING:
    from ferrite.dispatch.dispatcher import Dispatcher

#: How many dead letters stay in memory. The oldest makes way, with a line in the log.
DEAD_LETTER_LIMIT = 1_000


class LocalDelivery:
    """One message for one handler."""

    #: Between attempts: whether that counts as active. None while it waits to be first due.
    resting: bool | None = None

    def __init__(self, queues: "LocalQueues", endpoint: Endpoint, envelope: Envelope) -> None:
        self.queues = queues
        self.endpoint = endpoint
        self.envelope = envelope
        self.failures = 0
        self.expires_at: float | None = None
        self.holds_key = False

    async def run(self) -> None:
        queues = self.queues
        outcome: Outcome = ABANDONED
        try:
            if self.expires_at is not None and self.expires_at <= queues.clock.time():
                outcome = expired()
            else:
                outcome = await queues.dispatcher.attempt(
                    self.endpoint, self.envelope, self.failures + 1, self.failures
                )
        finally:
            queues.scheduler.finished(self, self.endpoint.lane)
            if outcome is not DONE or self.holds_key:
                queues.settle(self, outcome)
            queues.active -= 1
            if not queues.active and queues.watchers:
                queues.notify_settled()

    @property
    def key(self) -> tuple[str, str | None]:
        return self.endpoint.lane.queue.name, self.envelope.options.key

    @property
    def type_name(self) -> str:
        return shown_name(self.endpoint.message_type)

    def __str__(self) -> str:
        return f"{self.endpoint.message_type.__name__} for {self.endpoint.name}"


class LocalQueues:
    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.dispatcher = dispatcher
        self.clock = dispatcher.clock
        self.registry = dispatcher.registry
        self.scheduler = Scheduler(self._resume)
        #: Deliveries that are ready, running, or waiting out a real backoff. The rest are parked,
        #: or behind a key whose holder is counted or parked.
        self.active = 0
        self.watchers: list[asyncio.Future[None]] = []
        self.dead: OrderedDict[str, tuple[DeadLetter, LocalDelivery]] = OrderedDict()
        self._behind: dict[tuple[str, str | None], deque[LocalDelivery]] = {}
        self._timetable = Timetable(self.clock, self._on_due)

    def full_lane(self, envelopes: Sequence[Envelope]) -> Lane | None:
        """A lane that the caller must wait for. Background work never waits: it could deadlock."""
        for envelope in envelopes:
            for endpoint in self.registry[type(envelope.message)]:
                lane = endpoint.lane
                if lane.waiting >= lane.capacity and not lane.durable:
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
        running = self.dispatcher.state != "stopped"
        touched = self.scheduler.touched
        for envelope in envelopes:
            plain = running and envelope.options is NO_OPTIONS
            for endpoint in self.registry[type(envelope.message)]:
                lane = endpoint.lane
                if lane.durable:
                    continue
                delivery = LocalDelivery(self, endpoint, envelope)
                if plain:  # What `join` comes to, without its four calls.
                    lane.waiting += 1
                    self.active += 1
                    lane.ordinary.append(delivery)
                    touched[lane] = None
                elif running:
                    self._admit(delivery)
                else:  # From an `invoke` that outlasted the grace period.
                    _log_abandoned(delivery)
        if touched:
            self.scheduler.wake()

    def _admit(self, delivery: LocalDelivery) -> None:
        options, now = delivery.envelope.options, self.clock.time()
        delivery.expires_at = options.expiry(now)
        if (due := options.due(now)) is None:
            if options.key is not None:
                self._timetable.catch_up(now)
            self.join(delivery)
        else:
            self.scheduler.loop()
            self._timetable.add(due, delivery)

    def _on_due(self, delivery: LocalDelivery) -> None:
        if delivery.resting is None:
            self.join(delivery)
        else:
            self.active -= delivery.resting
            self._make_ready(delivery)

    def _resume(self) -> None:
        """Take over the timers and jobs of an event loop that has closed."""
        self._timetable.arm()
        for job, task in list(self.scheduler.tasks.items()):
            assert isinstance(job, LocalDelivery)
            # One that had begun ends as abandoned, though its cleanups may be unable to run.
            with suppress(RuntimeError):
                work: Any = task.get_coro()
                work.close()
            if job in self.scheduler.tasks:
                self.scheduler.finished(job, job.endpoint.lane)
                self.active -= 1
                self.join(job)
        for lane in self._lanes():
            self.scheduler.touch(lane)

    def join(self, delivery: LocalDelivery) -> None:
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
        if outcome is DONE:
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
        delivery.resting = not (parked or self.clock.manual)
        self.active += delivery.resting
        self._timetable.add(self.clock.time() + delay, delivery)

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
            text = "Memory holds only %d dead letters; dropped %r"
            extra = about(oldest.message_id, oldest.message_type, oldest.correlation_id)
            log.error(text, DEAD_LETTER_LIMIT, oldest, extra=extra)
            self.discard(oldest.id)
        for observer in self.dispatcher.observers:
            observer.dead_lettered(letter)

    def replay(self, id: str) -> None:
        delivery = self.dead.pop(id)[1]
        delivery.failures, delivery.expires_at = 0, None
        self.join(delivery)

    def discard(self, id: str) -> None:
        self._release_key(self.dead.pop(id)[1])

    async def wait_until_idle(self) -> None:
        loop = self.scheduler.loop()
        while self.active:
            watcher = loop.create_future()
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
        return {h.lane for h in self.registry.handlers if not h.lane.durable}

    def pending(self) -> Counter[str]:
        """The active deliveries, counted by description."""
        ready = [j for n in self._lanes() for j in (*n.ordinary, *(r[2] for r in n.ranked))]
        return Counter(
            [f"{job} (running)" for job in self.scheduler.tasks]
            + [f"{job} (queued)" for job in ready]
            + [f"{job} (to be retried)" for job in self._timetable if job.resting]
        )

    def abandon_waiting(self, refusal: Exception) -> None:
        """Drop and log all that is not running, and fail the publishers that wait for room."""
        timed = self._timetable.drain()
        self.active -= sum(bool(delivery.resting) for delivery in timed)
        dropped: list[object] = [*timed]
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
            _log_abandoned(delivery)
        self.notify_settled()


def _log_abandoned(delivery: LocalDelivery) -> None:
    envelope = delivery.envelope
    extra = about(envelope.id, delivery.type_name, envelope.correlation_id)
    log.error("The host stopped and abandoned %s, id %r", delivery, envelope.id, extra=extra)
