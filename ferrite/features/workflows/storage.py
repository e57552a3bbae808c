"""Reading and changing runs, with no lock: a change that conflicts is made again."""

import asyncio
from collections.abc import Callable, Sequence

from ferrite.contracts.errors import ConflictError, LeaseLostError, NotFoundError
from ferrite.contracts.store import ADVANCE
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import NewDelivery, Write
from ferrite.dispatch.chain import Handler
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.lanes import spawn
from ferrite.dispatch.shield import uninterrupted
from ferrite.durability.queries import load_queries
from ferrite.durability.runtime import Durability
from ferrite.features.workflows import transitions
from ferrite.features.workflows.state import (
    Change,
    Child,
    Entry,
    Group,
    Snapshot,
    history_name,
    queued_name,
)

SQL = load_queries(__name__, "queries.sql")

Edit = Callable[[Change], object]
#: Is told whether the run may have ended.
Watcher = Callable[[bool], object]

#: How much of a child's id spells out its descent.
_READABLE_BYTES = 200


class Storage:
    def __init__(self, dispatcher: Dispatcher, durability: Durability, retention: float) -> None:
        self.dispatcher = dispatcher
        self.store = durability.store
        self.clock = durability.clock
        self.outbox = durability.outbox
        self.worker = durability.worker
        self.packer = durability.packer
        self.retention = retention
        #: This host's handlers that ask for a `Flow`.
        self.workflows: set[Handler] = set()
        self.on_dead = self.worker.on_dead
        #: Called when this host has changed a run from outside its workflow.
        self.on_update: Callable[[str], None] = lambda id: None
        #: By run: what to call when this host has changed it. Other hosts' changes are polled.
        self.watchers: dict[str, set[Watcher]] = {}
        self._wanted: dict[str, list[asyncio.Future[Snapshot | Exception | None]]] = {}
        self._reading: asyncio.Task[None] | None = None

    async def find(self, id: str) -> Snapshot | None:
        """Readers that arrive while one query is in flight share the next."""
        future = asyncio.get_running_loop().create_future()
        self._wanted.setdefault(id, []).append(future)
        if self._reading is None:
            self._reading = spawn(self._read_wanted())
        found: Snapshot | Exception | None = await future
        if isinstance(found, Exception):
            raise found
        return found

    async def _read_wanted(self) -> None:
        try:
            while self._wanted:
                wanted, self._wanted = self._wanted, {}
                found: dict[str, Snapshot | Exception]
                try:
                    rows = await self.store.fetch(SQL.runs, list(wanted))
                    found = {row[0]: Snapshot._make(row) for row in rows}
                except Exception as error:
                    found = dict.fromkeys(wanted, error)
                for id, futures in wanted.items():
                    for future in futures:
                        if not future.done():
                            future.set_result(found.get(id))
        finally:
            self._reading = None

    async def flush(self) -> None:
        if self._reading is not None:
            await asyncio.wait([self._reading])

    async def read(self, id: str) -> Snapshot:
        snapshot = await self.find(id)
        if snapshot is None:
            raise NotFoundError(f"No run has the id {id!r}. It never started, or was pruned.")
        return snapshot

    async def log(self, id: str, first: str, before: str) -> list[Entry]:
        return [Entry.unpack(row[0]) for row in await self.store.fetch(SQL.log, id, first, before)]

    async def history(self, snapshot: Snapshot, after: int = 1) -> list[Entry]:
        """What the versions after `after` added. The first version has no history."""
        if snapshot.version <= after:
            return []
        names = history_name(after + 1), history_name(snapshot.version + 1)
        return await self.log(snapshot.id, *names)

    def draft(self, snapshot: Snapshot) -> Change:
        return Change(*snapshot[:3], snapshot.state(), self.clock.time())

    async def update(self, id: str, edit: Edit) -> Change:
        """Edit the run as it now is, and commit that."""
        while True:
            change = self.draft(await self.read(id))
            edit(change)
            if not (change.history or change.writes):
                return change
            try:
                await self.commit(change)
            except LeaseLostError:
                raise
            except ConflictError:
                continue
            self.on_update(id)
            return change

    async def commit(self, change: Change, within: Transaction | None = None) -> Snapshot:
        for group in change.state.groups.items():
            await self._start_children(change, *group)
        snapshot, writes = change.seal(self.retention)
        if change.envelopes or NewDelivery in map(type, change.writes):
            # Or deliveries that were leased to this host would wait out their leases.
            await uninterrupted(self._write(change, writes, within))
        else:
            await self._write(change, writes, within)
        if change.wakes:
            self.worker.offer((change.state.workflow, *self._addresses(change.state.workflow)))
        self.tell_watchers(change.id, ended=change.finished)
        return snapshot

    async def _write(self, change: Change, writes: list[Write], within: Transaction | None) -> None:
        if not change.envelopes:
            return await self.outbox.write(writes, within)
        await self.outbox.commit(change.envelopes, writes, within)
        self.dispatcher.release(change.envelopes)

    async def hasten(self, change: Change) -> None:
        """Bring a delayed start forward, so that a run that was cancelled before it can end."""
        if await self.store.execute(SQL.hasten, change.id, change.state.workflow, change.now):
            self.worker.offer((ADVANCE,))

    def _addresses(self, wire_name: str) -> Sequence[str]:
        return [each.address for each in self.outbox.subscriptions.targets((wire_name,), ())]

    def tell_watchers(self, id: str, *, ended: bool) -> None:
        for watcher in self.watchers.get(id, ()):
            watcher(ended)

    def watch(self, id: str, watcher: Watcher) -> None:
        self.watchers.setdefault(id, set()).add(watcher)

    def unwatch(self, id: str, watcher: Watcher) -> None:
        self.watchers[id].discard(watcher)
        if not self.watchers[id]:
            del self.watchers[id]

    async def _start_children(self, change: Change, number: int, group: Group) -> None:
        """Fill the group's free places from its queue, in the commit that freed them."""
        end = min(group.queued, group.started + group.concurrency - len(group.running))
        if group.closed or end <= group.started:
            return
        names = [queued_name(number, index) for index in range(group.started, end)]
        queued = [change.log[name] for name in names if name in change.log]
        if len(queued) < len(names):
            queued[:0] = await self.log(change.id, names[0], queued_name(number, end))
        # A rival's newer entries may be among them, but then this commit conflicts.
        for name, entry in zip(names, queued, strict=False):
            path = "/".join(filter(None, (change.id, group.name, entry.name))).encode()
            readable = path[:_READABLE_BYTES].decode(errors="ignore")
            id = f"{readable}~{change.state.digest(name)[:16]}"
            group.running[id] = Child(entry.name)
            change.writes += self._child(change, group, id, entry)
        group.started = end

    def _child(self, parent: Change, group: Group, id: str, entry: Entry) -> list[Write]:
        delivery = entry.delivery(id)
        child = transitions.create(delivery, id, parent.now)
        child.state.parent = parent.id
        if group.deadline is not None:
            child.state.deadline = parent.now + group.deadline
        return [*child.seal(self.retention)[1], delivery]
