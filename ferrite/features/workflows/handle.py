"""The handle that `bus.start` and `bus.run` give."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from pydantic_core import from_json

from ferrite.contracts.clock import Duration, instant, seconds
from ferrite.contracts.dead_letters import storable
from ferrite.contracts.errors import ConflictError, HostStateError, NotFoundError
from ferrite.contracts.messages import reply_type
from ferrite.contracts.runs import HistoryEntry, RunStatus
from ferrite.contracts.writes import NewDelivery, Settlement
from ferrite.dispatch.bus import Bus
from ferrite.dispatch.scope import Scope
from ferrite.features.workflows import post, transitions, values
from ferrite.features.workflows.errors import RunCancelledError, RunFailedError, RunStateError
from ferrite.features.workflows.notes import note
from ferrite.features.workflows.state import COMMAND, FINISHED, Entry, Snapshot, frame_name
from ferrite.features.workflows.storage import SQL, Storage

_FRAMES_PER_READ = 500
# Seconds between looks for what other hosts have done to the run.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.2
_TIMES = ("began", "until", "retry_at")


class RunHandle:
    def __init__(self, storage: Storage, bus: Bus, id: str, command_type: type | None) -> None:
        self._storage = storage
        self._bus = bus
        self._command_type = command_type
        self.id = id
        #: The attempt whose commit will store the run.
        self.stored_by: Scope | None = None

    def __repr__(self) -> str:
        return f"<Run {self.id!r}>"

    async def _read(self) -> Snapshot:
        self._storage.dispatcher.require_running()
        if self.stored_by is not None and self.stored_by.open:
            raise HostStateError(
                f"Run {self.id!r} begins only once this handler has succeeded, so it cannot be "
                "awaited here. Return its id or, in a workflow, use flow.child()."
            )
        return await self._storage.read(self.id)

    async def status(self) -> RunStatus:
        return (await self._read()).status

    async def usage(self) -> dict[str, float]:
        return dict((await self._read()).state().usage)

    async def _changes(self, *, every: bool) -> AsyncGenerator[Snapshot, None]:
        """The run as it is, and again when it may have ended or, with `every`, changed."""
        changed, pause, version = asyncio.Event(), _SHORTEST_PAUSE, 0

        def watcher(ended: bool) -> None:
            if ended or every:
                changed.set()

        self._storage.watch(self.id, watcher)
        try:
            while True:
                changed.clear()
                yield (snapshot := await self._read())
                if every and snapshot.version != version:
                    pause, version = _SHORTEST_PAUSE, snapshot.version
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await changed.wait()
                pause = min(pause * 1.5, _LONGEST_PAUSE)
        finally:
            self._storage.unwatch(self.id, watcher)

    async def result(self, timeout: Duration | None = None) -> Any:
        limit = None if timeout is None else seconds(timeout, "timeout")
        snapshot = await self._read()
        try:
            if snapshot.status not in FINISHED:
                async with asyncio.timeout(limit), aclosing(self._changes(every=False)) as changes:
                    async for snapshot in changes:
                        if snapshot.status in FINISHED:
                            break
        except TimeoutError:
            text = f"Run {self.id!r} is still {snapshot.status} after {limit:g} s."
            raise TimeoutError(text) from None
        state = snapshot.state()
        if state.result is not None:
            kind = self._command_type or values.message_type(self._storage, state.workflow)
            returns = reply_type(kind) if kind else Any
            return values.decode(self._storage.packer, state.result.encode(), returns)
        if raised := state.halted or (state.ending and state.ending.error):
            raise RunFailedError(f"Run {self.id!r} failed. {raised}") from raised.revive()
        assert state.ending is not None
        raise RunCancelledError(f"Run {self.id!r} was cancelled. {state.ending.reason}".strip())

    async def progress(self, kind: Any = Any, *, offset: int = 0) -> AsyncIterator[Any]:
        if type(offset) is not int or offset < 0:
            raise ValueError(f"offset must be an int of 0 or more, not {offset!r}.")
        storage = self._storage
        async with aclosing(self._changes(every=True)) as changes:
            async for snapshot in changes:
                frames = snapshot.state().frames
                while offset < frames:
                    first, offset = offset, min(frames, offset + _FRAMES_PER_READ)
                    for entry in await storage.log(self.id, frame_name(first), frame_name(offset)):
                        yield values.decode(storage.packer, entry.value, kind)
                if snapshot.status in FINISHED:
                    return

    async def history(self) -> list[HistoryEntry]:
        snapshot = await self._read()
        command = await self._command()
        entries = [command._replace(details={}), *await self._storage.history(snapshot)]
        if (result := snapshot.state().result) is not None:
            entries.append(Entry("completed", "", snapshot.updated_at, {}, result.encode()))
        return list(map(_for_people, entries))

    async def _command(self) -> Entry:
        found = await self._storage.log(self.id, COMMAND, f"{COMMAND}!")
        if not found:
            raise NotFoundError(f"Run {self.id!r} has just been pruned.")
        return found[0]

    async def signal(self, value: object, *, transaction: object = None) -> None:
        if isinstance(value, type):
            name = value.__name__
            raise TypeError(f"signal() got the class {name}. Pass an instance: {name}(...).")
        kind = type(value)
        body = values.encode(self._storage.packer, value, kind)
        await self.signal_encoded(values.signal_names(kind)[0], body, kind, transaction)

    async def signal_encoded(
        self, name: str, body: bytes, kind: type | None, transaction: object
    ) -> None:
        details = {"unchecked": True} if kind is None else values.secrecy(kind)
        asking = note("signal", self.id, body, signal=name, asked=True, **details)
        await self._ask("signal", asking, transaction)

    async def cancel(self, reason: str = "", *, transaction: object = None) -> None:
        asking = note("cancel", self.id, reason=storable(reason), asked=True)
        await self._ask("cancel", asking, transaction)

    async def _ask(self, what: str, asking: NewDelivery, transaction: object) -> None:
        """Change the run now or, where this is part of another's commit, leave a note to."""
        storage = self._storage

        async def work(scope: Scope | None) -> str:
            if scope is not None:
                scope.writes.append(asking)
            elif transaction is not None:
                joined = await storage.store.join(transaction, savepoint=False)
                await storage.outbox.write([asking], joined)
            else:
                change = await post.apply(storage, self.id, [Entry.unpack(asking.parcel.body)], [])
                if what == "signal" and not change.history:
                    raise RunStateError(f"Run {self.id!r} is {change.status}, so nothing waits.")
            return ""

        await self._bus._staged(what, work, transaction)

    async def retry(self) -> None:
        storage = self._storage
        while True:
            change = storage.draft(await self._read())
            if change.status != "failed":
                raise RunStateError(f"Run {self.id!r} is {change.status}, so it needs no retry.")
            state, command = change.state, await self._command()
            transitions.reopen(change)
            letter = await storage.store.fetch(SQL.delivery, state.seq)
            if not letter or letter[0][1] == "dead":  # Otherwise someone has just replayed it.
                if letter and state.seq is not None:
                    change.writes.append(Settlement(state.seq, letter[0][0], "done"))
                state.seq = None
                change.writes.append(command.delivery(command.details["parcel"][0]))
            with suppress(ConflictError):
                await storage.commit(change)
                return


def _for_people(entry: Entry) -> HistoryEntry:
    details = {
        key: instant(value).isoformat() if key in _TIMES else value
        for key, value in entry.details.items()
        if value is not None
    }
    try:
        value = from_json(entry.value)
    except ValueError:
        value = None  # It has none, or is a command in another codec.
    return HistoryEntry(instant(entry.at), entry.kind, entry.name, value, details)
