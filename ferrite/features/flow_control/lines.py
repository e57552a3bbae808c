"""Sharing out a limit's slots among all hosts, one line at a time.

A delivery that gets no slot joins the line in the store, where nothing touches it until its turn
has come. So a backlog costs each of its deliveries one extra claim, however long it is.
"""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ferrite.contracts.store import Claim
from ferrite.dispatch.lanes import spawn
from ferrite.durability.queries import load_queries
from ferrite.durability.worker import Worker
from ferrite.features.flow_control.slots import Slots

SQL = load_queries(__name__, "lines.sql")

# Seconds after which a line with holders is looked at anyway, in case one has gone unannounced.
RECHECK = 5.0
# Seconds for which an unused line's row stays.
_KEEP = 60.0
_MOST_CALLED = 1_000


class Line(NamedTuple):
    #: A delivery passes through its lines in the order of their names.
    name: str
    #: An address of the handler. The hosts that consume it look after the line.
    address: str
    slots: int
    #: A rate limit's window; None for a concurrency limit.
    window: float | None


@dataclass
class Round:
    """The requests that this host has for one line, which are all decided in one write."""

    applying: list[Claim] = field(default_factory=list)
    #: The applicants that start at once if they get a slot.
    starting: set[int] = field(default_factory=set)
    leaving: list[Claim] = field(default_factory=list)
    refused: list[Claim] = field(default_factory=list)
    error: Exception | None = None
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Lines:
    def __init__(self, worker: Worker, check_at: Callable[[float], None]) -> None:
        self._worker = worker
        self._store = worker.store
        self._check_at = check_at
        self._next: dict[str, Round] = {}
        self.tasks: dict[str, asyncio.Task[None]] = {}

    async def apply(self, line: Line, claim: Claim, *, starting: bool) -> bool:
        """Get a slot, or else give the claim up and join the line."""
        round = self._round(line)
        round.applying.append(claim)
        if starting:
            round.starting.add(claim.seq)
        await _decided(round)
        return all(each is not claim for each in round.refused)

    async def leave(self, line: Line, claim: Claim) -> None:
        round = self._round(line)
        round.leaving.append(claim)
        await _decided(round)

    async def check(self, line: Line) -> None:
        """Pass on the slots that have come free."""
        await _decided(self._round(line))

    def _round(self, line: Line) -> Round:
        if line.name not in self.tasks:
            self._next[line.name] = Round()
            self.tasks[line.name] = spawn(self._serve(line))
        return self._next.setdefault(line.name, Round())

    async def _serve(self, line: Line) -> None:
        try:
            while round := self._next.pop(line.name, None):
                try:
                    await self._decide(line, round)
                    if round.refused:
                        rows = [(line.name, each.seq, each.fence) for each in round.refused]
                        await self._store.execute_many(SQL.join, sorted(rows))
                        # A slot that came free just before they joined was passed to nobody.
                        await self._decide(line, Round())
                except Exception as error:
                    round.error = error
                finally:
                    round.over.set()
        finally:
            del self.tasks[line.name]

    async def _decide(self, line: Line, round: Round) -> None:
        while not await self._try_to_decide(line, round):
            pass

    async def _try_to_decide(self, line: Line, round: Round) -> bool:
        rows = await self._store.fetch(SQL.read, line.name)
        version, slots = (rows[0][0], Slots.load(rows[0][1])) if rows else (None, Slots())
        for claim in round.leaving:
            # A later claim of the same delivery has taken the slot over.
            if slots.holders.get(claim.seq, 0) <= claim.fence:
                slots.holders.pop(claim.seq, None)
        called = await self._drop_absent_holders(line, slots)
        slots.forget_starts(self._worker.clock.time(), line.window or 0)
        free = min(max(line.slots - slots.taken, 0), _MOST_CALLED)
        waiting = await self._store.fetch(SQL.waiting, line.name, free + 1)
        now = self._worker.clock.time()

        # Those in the line that have expired need no slot to become dead letters.
        expired = {seq for seq, _, expiry in waiting if expiry is not None and expiry <= now}
        wanting = {(-priority, seq) for seq, priority, _ in waiting if seq not in expired}
        wanting.update((-each.priority, each.seq) for each in round.applying)
        turns = [seq for _, seq in sorted(wanting) if seq not in slots.holders]
        if expired:
            free = sum(seq in turns for seq, _, _ in waiting[:free])  # Others may be next.
        slots.holders |= dict.fromkeys(turns[:free], 0)
        called += [seq for seq, _, _ in waiting if seq in slots.holders or seq in expired]
        round.refused = [each for each in round.applying if each.seq not in slots.holders]
        for claim in round.applying:
            if claim.seq in slots.holders:
                slots.holders[claim.seq] = max(slots.holders[claim.seq], claim.fence)
                if line.window and claim.seq in round.starting:
                    slots.start(claim.seq, now, line.window)

        if not await self._save(line, version, slots, bool(waiting or round.refused), now):
            return False
        if called:
            addresses = await self._store.execute(SQL.call_up, line.name, called)
            self._worker.offer({address for (address,) in addresses})
        if expired:
            self._round(line)
        return True

    async def _drop_absent_holders(self, line: Line, slots: Slots) -> list[int]:
        """Free the slots of deliveries that have moved on. Gives holders not yet called up.

        A slot thus needs no lease of its own: a crashed holder is claimed again, and uses it.
        """
        if not slots.holders:
            return []
        rows = await self._store.fetch(SQL.holders, list(slots.holders))
        # A holder keeps its slot while it waits in a later line, but not in an earlier one,
        # which could deadlock.
        present = {
            seq: waits_in
            for seq, state, waits_in in rows
            if state == "ready" or (state == "limited" and waits_in >= line.name)
        }
        slots.holders = {seq: fence for seq, fence in slots.holders.items() if seq in present}
        return [seq for seq, waits_in in present.items() if waits_in == line.name]

    async def _save(
        self, line: Line, version: int | None, slots: Slots, awaited: bool, now: float
    ) -> bool:
        was_idle, slots.idle = slots.idle, not (awaited or slots.holders)
        # Only when idle twice in a row, since a refused delivery may be about to join.
        if slots.idle and not slots.starts and (was_idle or version is None):
            return version is None or bool(
                await self._store.execute(SQL.remove, line.name, version)
            )
        window = line.window or 0
        if slots.idle:
            check_at = max([now + _KEEP, *(last + window for _, last, _ in slots.starts)])
        elif slots.taken < line.slots and awaited and not slots.holders:
            check_at = now
        else:
            times = [last + window for _, last, _ in slots.starts[:1]]
            if slots.holders or not times:
                times.append(now + min(RECHECK, self._store.lease))
            check_at = min(times)
        # Written even if nothing changed, so that a host that saw an empty line looks again.
        # A version is random, since a count would repeat once the row has been removed.
        values = (line.name, secrets.randbits(62), slots.dump(), check_at, line.address)
        if version is None:
            saved = await self._store.execute(SQL.create, *values)
        else:
            saved = await self._store.execute(SQL.swap, *values, version)
        self._check_at(check_at)
        return bool(saved)


async def _decided(round: Round) -> None:
    await round.over.wait()
    if round.error is not None:
        raise round.error
