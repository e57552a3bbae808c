"""A worker's copy of a run: kept up with the store, and changed under the delivery's lease."""

import asyncio
from collections.abc import Sequence

from ferrite.contracts.errors import ConflictError, LeaseLostError
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.shield import uninterrupted
from ferrite.features.workflows.journal import Journal
from ferrite.features.workflows.state import FINISHED, Change, Entry, Snapshot
from ferrite.features.workflows.storage import Edit, Storage


class Ledger:
    def __init__(self, storage: Storage, snapshot: Snapshot, completion: Settlement) -> None:
        self.storage = storage
        self.id = snapshot.id
        self.snapshot = snapshot
        #: As the pass found it. Read only what never changes.
        self.state = snapshot.state()
        self.journal = Journal()
        self.completion = completion
        self._lock = asyncio.Lock()

    async def refresh(self) -> None:
        """Catch up with what others have written."""
        snapshot, known = await self.storage.read(self.id), self.snapshot.version
        entries = await self.storage.history(snapshot, after=known)
        if self.snapshot.version != known:
            return await self.refresh()
        if snapshot.version > known:
            state = snapshot.state()
            if state.nonce != self.state.nonce or state.seq not in (None, self.completion.seq):
                raise LeaseLostError("Another delivery has the run.")
            self._advance(snapshot, entries)

    def _advance(self, snapshot: Snapshot, entries: Sequence[Entry]) -> None:
        self.snapshot = snapshot
        self.journal.absorb(entries)

    async def prepare(self, edit: Edit) -> None:
        """Make a change before the pass begins, which then sets out from that."""
        await self.commit(edit)
        self.state = self.snapshot.state()

    def draft(self) -> Change:
        change = self.storage.draft(self.snapshot)
        change.state.seq = self.completion.seq
        if change.status == "waiting":
            change.status, change.state.waits = "running", []
        return change

    async def commit(self, edit: Edit, within: Transaction | None = None) -> None:
        """Make a change, fenced by the lease. `edit` runs again if another writer came first."""
        if within is not None:
            # No lock: on SQLite its holder may be waiting for this very transaction.
            return await uninterrupted(self._commit(edit, within))
        async with self._lock:
            await self._commit(edit, None)

    async def _commit(self, edit: Edit, within: Transaction | None) -> None:
        while True:
            change = self.draft()
            settlement = edit(change)
            if not isinstance(settlement, Settlement):
                seq, fence = self.completion[:2]
                settlement = Settlement(seq, fence, "acquit" if change.history else "hold")
            change.writes.append(settlement)
            try:
                if within is not None:
                    await within.savepoint()
                snapshot = await self.storage.commit(change, within)
            except LeaseLostError:
                raise
            except ConflictError:
                if within is not None:
                    await within.undo()
                await self.refresh()
                if self.snapshot.version == change.version or self.snapshot.status in FINISHED:
                    raise  # Not a conflict that another try of this change would get past.
            else:
                if self.snapshot.version == change.version:
                    self._advance(snapshot, change.history)
                return
