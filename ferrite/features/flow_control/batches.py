"""Batch handlers: each delivery is claimed and settled as usual, and their attempts are one."""

import asyncio
import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

from ferrite.contracts.clock import seconds
from ferrite.contracts.envelope import Envelope, Next, for_attempt
from ferrite.contracts.errors import EncodingError
from ferrite.contracts.ids import new_id
from ferrite.contracts.lifetime import Part
from ferrite.contracts.options import NO_OPTIONS
from ferrite.contracts.store import Claim, NoConnectionError
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.lanes import Lane
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff, Retrying, log
from ferrite.dispatch.scope import scope_of
from ferrite.durability.jobs import SUSPECT, Consumer
from ferrite.durability.runtime import Durability
from ferrite.features.flow_control.settings import Batch

# How many full batches a host holds for one handler.
_BATCHES_HELD = 4
# Under a ManualClock, the most real seconds that a batch waits.
_TEST_WAIT = 0.1
# These differ from message to message, and say nothing of whose the message is.
_TRACE_HEADERS = ("traceparent", "tracestate")
# So many batches gathering at once suggest a header that differs for each message.
_SCATTERED = 50


@dataclass(slots=True)
class Member:
    claim: Claim
    completion: Settlement
    envelope: Envelope
    outcome: asyncio.Future[Outcome]


class Events(list[Any]):
    """What a batch handler gets."""

    members: Sequence[Member]


def envelopes_of(envelope: Envelope) -> list[Envelope]:
    """What a parameter of type `list[Envelope]` gets."""
    events = (envelope._original or envelope).message
    if not isinstance(events, Events):
        return [envelope]
    return [for_attempt(each.envelope, each.claim.attempts) for each in events.members]


class Batcher(Part):
    """Gathers one handler's deliveries."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        durability: Durability,
        settings: Batch,
        lane: Lane,
        ignores_headers: bool,
    ) -> None:
        self._dispatcher = dispatcher
        self._worker = durability.worker
        self._durability = durability
        self._size = settings.size
        self._by = settings.by
        self._ignores_headers = ignores_headers and settings.by is None
        self._may_warn = settings.by is None
        self._wait = seconds(settings.wait, "wait")
        if self._worker.clock.manual:
            self._wait = min(self._wait, _TEST_WAIT)
        # The deliveries wait here. Only a whole batch takes a slot of the handler's own lane.
        held = settings.size * min(lane.concurrency + 1, _BATCHES_HELD)
        self._lane = Lane(replace(lane.queue, concurrency=held))
        self._gathering: dict[Hashable, tuple[BatchJob, asyncio.TimerHandle]] = {}

    def adapt(self, endpoint: Endpoint, consumer: Consumer) -> Consumer:
        whole, worker = copy.copy(endpoint), self._worker
        whole.direct, whole.chain = None, _completing(endpoint.chain)
        middleware = tuple(endpoint.middleware)
        if self._ignores_headers and not middleware:
            whole.chain = partial(self._watch_for_cascades, whole.chain)

        async def attempt(claim: Claim, completion: Settlement) -> Outcome:
            try:
                envelope = self._durability.packer.unpack(claim, endpoint.message_type)
            except EncodingError as error:
                return Dead(error)
            # Providers and middleware see one envelope, so no batch may mix two tenants' headers.
            blind = self._ignores_headers and not middleware
            headers = _headers(envelope, () if blind else self._by)
            group: Hashable = middleware, envelope.origin, frozenset(headers.items())
            alone = claim.lapses >= SUSPECT
            if alone:
                group = claim.seq
            loop = asyncio.get_running_loop()
            if group not in self._gathering:
                job = BatchJob(self._dispatcher, self._durability, whole, consumer, headers)
                self._gathering[group] = job, loop.call_later(self._wait, self._cut, group)
                if self._may_warn:
                    self._warn_if_scattered(job)
            members = self._gathering[group][0].members
            members.append(member := Member(claim, completion, envelope, loop.create_future()))
            if alone or len(members) >= self._size or not worker.consuming:
                self._cut(group)
            elif self._lane.running >= self._lane.concurrency and self._is_all_held():
                await self.drain()  # No more can arrive, so waiting would gain nothing.
            return await member.outcome

        return replace(consumer, lane=self._lane, transactional=False, attempt=attempt)

    async def _watch_for_cascades(self, chain: Next, envelope: Envelope) -> Any:
        """A handler may return one despite its `-> None`, and that must not lose its tenant."""
        reply = await chain(envelope)
        if scope_of(envelope).held and any(
            _headers(each.envelope, None) != envelope.headers for each in envelope.message.members
        ):
            self._ignores_headers = False
            raise PutOff(0)
        return reply

    def _warn_if_scattered(self, job: "BatchJob") -> None:
        if len(self._gathering) < min(_SCATTERED, self._lane.concurrency):
            return
        others = (other.headers.items() for other, _ in self._gathering.values())
        if differing := {name for each in others for name, _ in each ^ job.headers.items()}:
            self._may_warn = False
            text = "%s gets small batches, since its events differ in the headers %r. Name those "
            log.warning(text + "that matter to it with Batch(by=[...]).", job, sorted(differing))

    def _is_all_held(self) -> bool:
        return sum(len(job.members) for job, _ in self._gathering.values()) >= self._lane.running

    def _cut(self, group: Hashable) -> None:
        job, timer = self._gathering.pop(group)
        timer.cancel()
        self._worker.submit(job, max(each.claim.priority for each in job.members))

    async def drain(self) -> None:
        for group in list(self._gathering):
            self._cut(group)

    async def close(self) -> None:
        while self._gathering:
            job, timer = self._gathering.popitem()[1]
            timer.cancel()
            job.settle(PutOff(0))


class BatchJob:
    def __init__(
        self,
        dispatcher: Dispatcher,
        durability: Durability,
        endpoint: Endpoint,
        consumer: Consumer,
        headers: dict[str, str],
    ) -> None:
        self._dispatcher = dispatcher
        self._worker = durability.worker
        self._unpack = durability.packer.unpack
        self._endpoint = endpoint
        self.consumer = consumer
        #: Those that its members agree on.
        self.headers = MappingProxyType(headers)
        self.members: list[Member] = []

    async def run(self) -> None:
        try:
            waiting = [each for each in self.members if not each.outcome.done()]
            if waiting:
                await self._attempt(sorted(waiting, key=lambda each: each.claim.seq))
        finally:
            self._worker.vacate(self)
            self.settle(Ended.ABANDONED)

    def settle(self, outcome: Outcome) -> None:
        _end(self.members, outcome)

    async def _attempt(self, members: list[Member]) -> Outcome:
        first = members[0]
        outcome = await self._dispatcher.attempt(
            self._endpoint,
            _envelope(members, self.headers),
            max(each.claim.attempts for each in members),
            first.claim.failures,
            first.completion,
        )
        if len(members) == 1 or not _may_be_one_members(outcome):
            _end(members, outcome)
            return outcome
        # Nothing was committed. Halving finds the members at fault, and only they use an attempt.
        log.debug("%s failed on %d events, and gets half at a time", self, len(members))
        for each in members:  # The failed call may have changed its events.
            each.envelope = self._unpack(each.claim, type(each.envelope.message))
        for half in (members[: len(members) // 2], members[len(members) // 2 :]):
            await asyncio.sleep(0)  # A circuit breaker hears of the failures so far.
            if not self._worker.allowance(self.consumer):
                _end(half, PutOff(0))
            elif await self._attempt(half) is Ended.ABANDONED:
                return Ended.ABANDONED
        return outcome

    def __str__(self) -> str:
        return self.consumer.destination


def _may_be_one_members(outcome: Outcome) -> bool:
    if isinstance(outcome, Retrying | Dead):
        return not isinstance(outcome.error, NoConnectionError)
    return outcome is Ended.LOST


def _end(members: Sequence[Member], outcome: Outcome) -> None:
    for member in members:
        if not member.outcome.done():
            member.outcome.set_result(outcome)


def _headers(envelope: Envelope, by: Iterable[str] | None) -> dict[str, str]:
    given = envelope.headers
    names = (name for name in given if name not in _TRACE_HEADERS) if by is None else by
    return {name: given[name] for name in names if name in given}


def _envelope(members: Sequence[Member], headers: Mapping[str, str]) -> Envelope:
    """The batch goes by its first member's id, but lends no member's correlation id to another."""
    envelope = for_attempt(members[0].envelope, 1)
    if any(each.envelope.correlation_id != envelope.correlation_id for each in members):
        envelope._correlation_id = new_id()
    envelope.message = events = Events(each.envelope.message for each in members)
    envelope.options, envelope.headers = NO_OPTIONS, headers
    events.members = members
    return envelope


def _completing(chain: Next) -> Next:
    """The chain, with the other members' completions in the commit of the first one's."""

    async def call(envelope: Envelope) -> Any:
        scope_of(envelope).writes += (each.completion for each in envelope.message.members[1:])
        return await chain(envelope)

    return call
