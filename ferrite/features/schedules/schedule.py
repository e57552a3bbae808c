"""Turning a schedule's due occurrences into deliveries, and those into its messages.

A versioned record holds the last occurrence, and moves on in the commit that stores the next. So
of the hosts whose timers ring, one wins, however late the others are.
"""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json

from ferrite.contracts.envelope import enclose
from ferrite.contracts.errors import ConflictError, WiringError
from ferrite.contracts.lifetime import Part
from ferrite.contracts.messages import Command, Event
from ferrite.contracts.options import Options
from ferrite.contracts.store import Claim
from ferrite.contracts.writes import NewDelivery, Parcel, SaveRecord, Settlement
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.lanes import Lane, Queue, cancel, spawn
from ferrite.dispatch.outcomes import Ended, Outcome, after_failure
from ferrite.dispatch.retry import Retry
from ferrite.dispatch.scope import Scope
from ferrite.dispatch.shield import uninterrupted
from ferrite.durability.jobs import Consumer
from ferrite.durability.records import read_record
from ferrite.durability.runtime import Durability
from ferrite.features.schedules.rules import (
    SECOND,
    Missed,
    Rule,
    micros,
    moment,
    read_rule,
    to_fire,
)

KIND = "schedule"

# An occurrence is missed if a running host is this late for it.
_GRACE = 60 * SECOND
# Timers count elapsed time, which a suspended machine or a corrected clock leaves behind.
_LONGEST_TIMER = 30.0


@dataclass(frozen=True)
class Definition:
    name: str
    rule: Rule
    make: Callable[[datetime], Any]
    missed: Missed
    retry: tuple[Retry, ...]


class Schedule(Part):
    def __init__(
        self, definition: Definition, dispatcher: Dispatcher, durability: Durability
    ) -> None:
        self.definition = definition
        self._dispatcher = dispatcher
        self._durability = durability
        self._clock = durability.clock
        self._address = f"ferrite.schedule {definition.name}"
        self._destination = f"schedule {definition.name}"
        # One at a time, so that catching up sends the oldest first.
        # A queue of their own, so that pausing or leaving out another stops no schedule.
        self._lane = Lane(Queue("ferrite.schedules", concurrency=1, durable=True))
        self._tasks: list[asyncio.Task[None]] = []
        self._started_at = self._next = 0

    def consumer(self) -> Consumer:
        return Consumer((self._address,), self._destination, self._lane, False, self._send)

    def overdue(self) -> Iterator[str]:
        """What `wait_until_settled` must wait for before it can trust the store."""
        if self._tasks and self._next <= self._now():
            yield f"{self._destination} (due)"

    async def start(self, consume: bool) -> None:
        if consume:
            self._started_at = self._now()
            await self._store_due(starting=True)
            self._tasks.append(spawn(self._keep_time()))

    async def drain(self) -> None:
        await cancel(self._tasks)

    close = drain

    def _now(self) -> int:
        return micros(self._clock.time())

    async def _keep_time(self) -> None:
        while True:
            rung = asyncio.Event()
            when = min(self._next / SECOND, self._clock.time() + _LONGEST_TIMER)
            timer = self._clock.call_at(when, rung.set)
            try:
                await rung.wait()
                if self._next <= self._now():
                    await self._store_due()
            except Exception as error:
                self._durability.worker.troubled(error)
                await asyncio.sleep(0.2)
            finally:
                timer.cancel()

    async def _store_due(self, *, starting: bool = False) -> None:
        name, rule, missed = self.definition.name, self.definition.rule, self.definition.missed
        outbox = self._durability.outbox
        while True:
            now = self._now()
            record = await read_record(outbox.store, KIND, name)
            kept: Any = from_json(record.body) if record else {"rule": str(rule), "last": now}
            # What came due before a deploy changed the rule did so under the old one.
            in_force = read_rule(kept["rule"]) if starting and kept["rule"] != str(rule) else rule
            due = to_fire(in_force, missed, kept["last"], max(self._started_at, now - _GRACE), now)
            if due:
                kept = {"rule": str(in_force), "last": due[-1]}
            elif record is None or in_force is not rule:
                kept = {"rule": str(rule), "last": max(kept["last"], now)}
            else:
                self._next = rule.after(max(kept["last"], now))
                return
            save = SaveRecord(KIND, name, record.version if record else 0, "active", to_json(kept))
            try:
                # Cut short, it could leave an occurrence to wait out a lease that nobody holds.
                await uninterrupted(outbox.write([save, *map(self._delivery, due)]))
            except ConflictError:
                continue  # Another host came first.

    def _delivery(self, due: int) -> NewDelivery:
        when = moment(due).isoformat()
        parcel = Parcel(f"{self.definition.name}@{when}", "ferrite.schedule", "{}", to_json(when))
        return NewDelivery(parcel, self._address, self._destination, self._lane.queue.name)

    async def _send(self, claim: Claim, completion: Settlement) -> Outcome:
        definition = self.definition
        try:
            due = datetime.fromisoformat(from_json(claim.body)).astimezone(definition.rule.zone)
            message = definition.make(due)
            if not isinstance(message, Command | Event):
                raise WiringError(
                    f"The function of schedule {definition.name!r} returned a "
                    f"{type(message).__name__}. Return a command or an event."
                )
            scope = Scope(enclose(message, Options(id=claim.message_id)))
            scope.held.append(scope.envelope)
            await self._dispatcher.finish(scope, completion)
        except Exception as error:
            return after_failure(definition.retry, error, claim.failures + 1)
        return Ended.COMMITTED
