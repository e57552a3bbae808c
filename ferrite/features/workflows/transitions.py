"""How a run's state changes. Each function edits a `Change`, and does no I/O."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ferrite.contracts.envelope import enclose
from ferrite.contracts.messages import Event
from ferrite.contracts.options import NO_OPTIONS
from ferrite.contracts.runs import RunStatus
from ferrite.contracts.writes import NewDelivery
from ferrite.features.workflows.notes import note
from ferrite.features.workflows.raised import Raised
from ferrite.features.workflows.state import COMMAND, Change, Ending, Entry, Group, State


@dataclass(frozen=True)
class SoftLimitReached(Event, name="ferrite.workflows.soft-limit-reached.v1"):
    """A run and its descendants have used up the soft part of a budget. Published once a unit."""

    run_id: str
    unit: str
    used: float
    limit: float


def create(delivery: NewDelivery, id: str, now: float) -> Change:
    state = State(delivery.parcel.type, secrets.token_hex(8), now)
    change = Change(id, 0, "running", state, now)
    change.log[COMMAND] = Entry.holding(delivery, state.workflow, now)
    return change


def signal(change: Change, name: str, value: bytes, **details: Any) -> None:
    change.record("signal", name, value, number=change.state.next_number(), **details)
    if any(name in wait.signals for wait in change.state.waits):
        change.wake()


def cancel(change: Change, reason: str) -> None:
    if not change.finished and change.state.ending is None:
        begin_undoing(change, Ending("cancelled", reason))
        change.wake()
    elif change.status == "failed" and change.state.halted:
        _tell_parent(change)  # It would otherwise wait for someone to retry this run.


def begin_undoing(change: Change, ending: Ending) -> None:
    change.status, change.state.ending = "undoing", ending
    change.record("undoing", reason=ending.reason)
    _abandon(change)


def finish(change: Change, status: RunStatus) -> None:
    state = change.state
    change.status, state.waits = status, []
    _stop_listening(change)
    if state.halted:
        return change.record(status, error=str(state.halted))
    if state.ending is not None:  # A completed run's record says it all, and saves the row.
        change.record(status, reason=state.ending.reason)
    _abandon(change)
    _tell_parent(change)


def _stop_listening(change: Change) -> None:
    """A retried run listens anew, and then hears what it missed."""
    state = change.state
    for topic in state.topics:
        change.writes.append(note("unlisten", topic, nonce=state.nonce, version=change.version))
    state.topics = []


def halt(change: Change, seq: int, error: BaseException) -> None:
    """Fail the run where it stands, if that delivery is its own and has been given up unrun."""
    if not change.finished and change.state.seq in (None, seq):
        change.state.seq, change.state.halted = seq, Raised.of(error)
        finish(change, "failed")


def reopen(change: Change) -> None:
    """Let a failed run go on: with its undoing if that was cut short, and otherwise its work."""
    state = change.state
    change.record("retried", afresh=not state.halted)
    if not state.halted:
        state.ending = None
    if state.deadline is not None and state.deadline <= change.now:
        state.deadline = None  # Or the retry would be cancelled on the spot.
    state.suspensions = 0
    change.status, state.halted = "undoing" if state.ending else "running", None


def _abandon(change: Change) -> None:
    change.state.waits, change.state.polls = [], {}
    for number in list(change.state.groups):
        close_group(change, number)


def _tell_parent(change: Change) -> None:
    state = change.state
    if state.parent is not None:
        why = state.halted or (state.ending and state.ending.reason)
        outcome = {"error": str(why or change.status)} if state.result is None else {}
        value = (state.result or "").encode()
        change.writes.append(
            note("ended", state.parent, value, run=change.id, usage=state.usage, **outcome)
        )


def spend(change: Change, amounts: Mapping[str, float]) -> None:
    state = change.state
    for unit, amount in amounts.items():
        used = state.usage[unit] = state.usage.get(unit, 0) + amount
        if used >= state.soft.get(unit, math.inf):
            event = SoftLimitReached(change.id, unit, used, state.soft.pop(unit))
            change.envelopes.append(enclose(event, NO_OPTIONS))
        if used > state.hard.get(unit, math.inf):
            cancel(change, f"It used {used} {unit}, over its budget of {state.hard[unit]}.")
    if amounts and state.parent is not None:
        # Totals, not amounts: notes may overtake each other, and the last carries them too.
        change.writes.append(note("usage", state.parent, run=change.id, usage=dict(state.usage)))


def hear_child(change: Change, told: Entry) -> None:
    """Count a child's usage and, if it has ended, its outcome."""
    run, groups = told.details["run"], change.state.groups
    number = next((n for n, group in groups.items() if run in group.running), None)
    if number is None:
        return
    group = groups[number]
    child, totals = group.running[run], told.details["usage"]
    more = {u: n - child.usage.get(u, 0) for u, n in totals.items() if n > child.usage.get(u, 0)}
    child.usage |= {unit: totals[unit] for unit in more}
    if told.kind == "ended":
        del group.running[run]
    spend(change, more)
    if told.kind != "ended":
        return
    if group.closed:
        if not group.running:
            groups.pop(number, None)
            if change.status == "undoing":
                change.wake()
        return
    error = told.details.get("error")
    group.succeeded += error is None
    group.failed += error is not None
    details = {} if error is None else {"error": error}
    change.record("child", group.name, told.value, label=child.label, run=run, **details)
    if join_if_decided(change, number) or group.stepwise:
        change.wake()


def join_if_decided(change: Change, number: int) -> bool:
    group = change.state.groups[number]
    succeeded = _verdict(group)
    if succeeded is not None:
        change.record("joined", group.name, succeeded=succeeded)
        close_group(change, number)
    return succeeded is not None


def _verdict(group: Group) -> bool | None:
    total = group.kept + group.queued
    if group.need is not None:
        if group.kept + group.succeeded >= group.need:
            return True
        return False if group.sealed and total - group.failed < group.need else None
    if (group.sealed or not group.tolerate) and too_many(group.failed, total, group.tolerate):
        return False
    return True if group.sealed and group.succeeded + group.failed == group.queued else None


def too_many(failed: int, total: int, tolerate: float) -> bool:
    return failed > 0 and failed / total > tolerate


def close_group(change: Change, number: int) -> None:
    group = change.state.groups[number]
    if not group.closed:
        group.closed = True
        reason = "Its parent no longer needs it."
        change.writes += [note("cancel", run, reason=reason) for run in group.running]
    if not group.running:
        del change.state.groups[number]
