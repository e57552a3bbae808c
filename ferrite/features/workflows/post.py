"""Applying notes: all that wait for one run go into one commit, with their own completion."""

import asyncio
from dataclasses import dataclass, field

from ferrite.contracts.errors import EncodingError, LeaseLostError, NotFoundError
from ferrite.contracts.store import Claim
from ferrite.contracts.writes import Settlement, Write
from ferrite.dispatch.lanes import Lane, Queue
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff
from ferrite.durability.jobs import Consumer
from ferrite.features.workflows import topics, transitions
from ferrite.features.workflows.notes import ADDRESS
from ferrite.features.workflows.state import Change, Entry
from ferrite.features.workflows.storage import Storage

_CONCURRENCY = 1_000
_KEPT = ("topic", "event", "unchecked", "hidden")


@dataclass
class _Batch:
    notes: dict[Settlement, Entry] = field(default_factory=dict)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    outcome: Outcome = field(default_factory=lambda: PutOff(0))
    started: bool = False


class Post:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        # By recipient: its newest batch.
        self._batches: dict[str, _Batch] = {}
        lane = Lane(Queue(ADDRESS, _CONCURRENCY, durable=True))
        self.consumer = Consumer((ADDRESS,), ADDRESS, lane, False, self._attempt)

    async def _attempt(self, claim: Claim, completion: Settlement) -> Outcome:
        try:
            note = Entry.unpack(claim.body)
        except (ValueError, TypeError):
            return Dead(EncodingError("The body is not a workflow's note."))
        earlier = self._batches.get(note.name)
        try:
            if earlier is not None and not earlier.started:
                batch = earlier
                batch.notes[completion] = note
                await batch.ended.wait()
            else:
                batch = self._batches[note.name] = _Batch({completion: note})
                await self._lead(note.name, batch, earlier)
        except asyncio.CancelledError:
            return Ended.ABANDONED
        if isinstance(batch.outcome, Dead) and not note.details.get("asked"):
            return Ended.DONE  # Only a caller's own note is worth a dead letter.
        return batch.outcome

    async def _lead(self, to: str, batch: _Batch, earlier: _Batch | None) -> None:
        storage = self._storage
        try:
            await (earlier.ended.wait() if earlier else asyncio.sleep(0))
            batch.started = True
            notes = [batch.notes[each] for each in sorted(batch.notes)]
            done: list[Write] = list(batch.notes)
            if notes[0].kind in topics.KINDS:
                await topics.update(storage, to, notes, done)
            else:
                await apply(storage, to, notes, done)
            batch.outcome = Ended.COMMITTED
        except NotFoundError as error:
            batch.outcome = Dead(error)
        except LeaseLostError:  # Another host has one of the notes. The rest go again at once.
            batch.outcome = PutOff(0)
        except Exception as error:
            # A run may be waiting for these, so they are tried for as long as it takes.
            storage.worker.troubled(error)
            batch.outcome = PutOff(storage.store.poll_interval)
        finally:
            batch.ended.set()
            if self._batches.get(to) is batch:
                del self._batches[to]


async def apply(storage: Storage, id: str, notes: list[Entry], also: list[Write]) -> Change:
    def edit(change: Change) -> None:
        for note in notes:
            details = note.details
            if note.kind == "cancel":
                transitions.cancel(change, details["reason"])
            elif note.kind in ("ended", "usage"):
                transitions.hear_child(change, note)
            elif change.status not in ("completed", "cancelled"):
                extra = {key: details[key] for key in _KEPT if details.get(key)}
                transitions.signal(change, details["signal"], note.value, **extra)
        change.writes += also

    change = await storage.update(id, edit)
    if change.status == "undoing" and change.state.seq is None:
        await storage.hasten(change)
    return change
