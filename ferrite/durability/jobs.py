"""One claimed delivery, from its attempt to the write that settles it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from ferrite.contracts.dead_letters import Failure
from ferrite.contracts.errors import FerriteError, LeaseLostError
from ferrite.contracts.store import BLAMELESS, Claim
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.lanes import Job, Lane
from ferrite.dispatch.outcomes import (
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
from ferrite.durability.committer import Seqs
from ferrite.durability.parcels import read_meta

if TYPE_CHECKING:
    from ferrite.durability.worker import Worker

# A crash lapses every lease of its process, the culprit's and the bystanders' alike, so a store
# counts lapses only up to SUSPECT. From there a delivery runs while no other suspect does, and
# is counted in advance; only the one that keeps dying on its own reaches CONVICTED.
SUSPECT = 2
CONVICTED = 4


class ProcessDiedError(FerriteError):
    """Hosts kept dying while they handled this message."""


@dataclass(eq=False)
class Consumer:
    """What a worker does with the deliveries to some addresses."""

    addresses: tuple[str, ...]
    #: The handler's name or the route's URI.
    destination: str
    #: Its concurrency, which it may share with other consumers.
    lane: Lane
    #: Whether an attempt needs one of the store's connections.
    transactional: bool
    #: Makes one attempt, and raises nothing. It may commit the given completion itself.
    attempt: Callable[[Claim, Settlement], Awaitable[Outcome]]
    #: Attempts that have succeeded and failed, for the heartbeat.
    handled: int = 0
    failed: int = 0

    def report(self, claim: Claim, outcome: Retrying | Dead) -> None:
        correlation_id = read_meta(claim.meta).get("correlation_id", claim.message_id)
        report(outcome, self.destination, claim.type, claim.message_id, correlation_id)


@runtime_checkable
class Work(Job, Protocol):
    """What waits for a slot in a consumer's lane, and calls `Worker.vacate` once it has run."""

    consumer: Consumer

    def settle(self, outcome: Outcome) -> None:
        """Called in place of `run` if the worker stops first."""


class StoredJob:
    __slots__ = ("claim", "consumer", "outcome", "settlement", "worker")
    outcome: Outcome
    settlement: Settlement

    def __init__(self, worker: "Worker", consumer: Consumer, claim: Claim) -> None:
        self.worker = worker
        self.consumer = consumer
        self.claim = claim

    async def run(self) -> None:
        worker, claim = self.worker, self.claim
        completion = Settlement(claim.seq, claim.fence, "done")
        outcome: Outcome = Ended.ABANDONED
        try:
            if self.consumer.transactional:
                await worker.capacity.sit(self.consumer.lane, completion)
            if claim.expires_at is not None and claim.expires_at <= worker.clock.time():
                outcome = expired()
            elif not worker.consuming or (worker.gates and not worker.allowance(self.consumer)):
                outcome = PutOff(0)  # The host is stopping, or a gate has shut, since the claim.
            elif claim.lapses < SUSPECT:
                outcome = await self.consumer.attempt(claim, completion)
            else:
                outcome = await self._attempt_as_suspect(completion)
        finally:
            if self.consumer.transactional:
                worker.capacity.stand(completion)
            worker.vacate(self)
            if outcome is Ended.DONE:
                self.consumer.handled += 1
                self.outcome, self.settlement = outcome, completion
                worker.committer.submit((completion,), self._on_written)
            else:
                self.settle(outcome)

    async def _attempt_as_suspect(self, completion: Settlement) -> Outcome:
        if self.claim.lapses >= CONVICTED:
            text = f"The process died {CONVICTED} times while it had this message."
            return Dead(ProcessDiedError(text))
        async with self.worker.suspects:
            try:
                await self.worker.committer.write([completion._replace(action="accuse")])
            except Exception:
                return Ended.LOST
            return await self.consumer.attempt(self.claim, completion)

    def settle(self, outcome: Outcome) -> None:
        worker, claim = self.worker, self.claim
        if outcome is Ended.ABANDONED and not worker.consuming:
            outcome = PutOff(0)
        elif isinstance(outcome, Retrying | Dead) and isinstance(outcome.error, BLAMELESS):
            outcome = PutOff(worker.store.poll_interval)
        self.outcome = outcome
        if isinstance(outcome, Ended):
            self.consumer.handled += outcome is Ended.COMMITTED
            # Committed, or another host's now, or cancelled by a stranger and left to lapse.
            return worker.forget(self, moved=outcome is Ended.COMMITTED and claim.key is not None)
        base = Settlement(claim.seq, claim.fence, "done")
        if isinstance(outcome, PutOff):
            due = worker.clock.time() + outcome.delay if outcome.delay else None
            self.settlement = base._replace(
                action="park" if outcome.parked else "put_off", due_at=due
            )
        else:
            self.consumer.failed += 1
            self.consumer.report(claim, outcome)
            base = base._replace(failure=Failure.of(outcome.error))
            if isinstance(outcome, Retrying):
                due = worker.clock.time() + outcome.delay if outcome.delay else None
                self.settlement = base._replace(action="retry", due_at=due)
            else:
                holds = self.consumer.lane.queue.dead_letters_hold_keys and not outcome.expired
                self.settlement = base._replace(action="dead" if holds else "dead_free")
        self._write()

    def _write(self) -> None:
        if self in self.worker.held:
            self.worker.committer.submit((self.settlement,), self._on_written)

    def _on_written(self, result: Seqs | Exception) -> None:
        worker, outcome = self.worker, self.outcome
        if isinstance(result, LeaseLostError):
            claim = self.claim
            extra = about(claim.message_id, claim.type, read_meta(claim.meta).get("correlation_id"))
            log.warning("Lost the lease on %s, id %r", self, claim.message_id, extra=extra)
        elif isinstance(result, Exception):
            # The fence makes it safe to write again, and the lease is kept meanwhile.
            worker.troubled(result)
            asyncio.get_running_loop().call_later(0.2, self._write)
            return
        elif isinstance(outcome, Dead):
            worker.on_dead(self, outcome.error)
        worker.forget(self, moved=outcome is not Ended.DONE or self.claim.key is not None)

    def __str__(self) -> str:
        return f"{self.claim.type} for {self.consumer.destination}"
