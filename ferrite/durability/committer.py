"""Group commit: writers that arrive while one commit is in flight share the next."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence

from ferrite.contracts.errors import ConflictError, StoreError
from ferrite.contracts.store import HeldError, MessageStore
from ferrite.contracts.writes import NewDelivery, Write
from ferrite.dispatch.lanes import spawn, spawn_into
from ferrite.durability.lingering import WORTH_A_TRIP, linger

Seqs = Sequence[int | None]
Entry = tuple[Sequence[Write], Callable[[Seqs | Exception], None]]

_MOST_WRITES = 2_000
_MOST_BYTES = 16 * 2**20
#: Seconds for which a write waits for a row that someone's open transaction holds.
PATIENCE = 10.0
_PAUSE_WHILE_HELD = 0.1


class Committer:
    """Batches follow the load, and a lone writer waits for nobody."""

    def __init__(self, store: MessageStore) -> None:
        self._store = store
        self._waiting: deque[Entry] = deque()
        # How many writers are held up until their commit. Completions hold up nobody.
        self._awaited = 0
        self._task: asyncio.Task[None] | None = None
        # The batches that met a held row. They take turns, and so use one connection at most.
        self._aside: set[asyncio.Task[None]] = set()
        self._turn_aside = asyncio.Lock()

    def submit(self, writes: Sequence[Write], then: Callable[[Seqs | Exception], None]) -> None:
        """Commit `writes`, all or none, and call `then` with the new seqs or the error."""
        self._waiting.append((writes, then))
        if self._task is None:
            self._task = spawn(self._run())

    async def write(self, writes: Sequence[Write]) -> Seqs:
        future: asyncio.Future[Seqs | Exception] = asyncio.get_running_loop().create_future()
        self.submit(writes, lambda result: None if future.done() else future.set_result(result))
        self._awaited += 1
        try:
            result = await future
        finally:
            self._awaited -= 1
        if isinstance(result, Exception):
            raise result
        return result

    async def flush(self) -> None:
        while tasks := [*self._aside, *filter(None, [self._task])]:
            await asyncio.wait(tasks)

    async def _run(self) -> None:
        try:
            while self._waiting:
                if not self._awaited and len(self._waiting) < WORTH_A_TRIP:
                    await linger()
                await self._commit(self._take())
        finally:
            self._task = None

    def _take(self) -> list[Entry]:
        batch: list[Entry] = []
        count = size = 0
        while self._waiting and count < _MOST_WRITES and size < _MOST_BYTES:
            batch.append(entry := self._waiting.popleft())
            for write in entry[0]:
                count += 1
                if type(write) is NewDelivery:
                    size += len(write.parcel.body)
        return batch

    async def _commit(self, batch: list[Entry]) -> None:
        error = await self._try(batch)
        if isinstance(error, HeldError):
            self._set_aside(batch, time.monotonic() + PATIENCE)
        elif isinstance(error, ConflictError) and len(batch) > 1:
            # Nothing was written. Halving finds the entry at fault and spares the others.
            for half in _halves(batch):
                await self._commit(half)
        elif error is not None:
            _fail(batch, error)

    def _set_aside(self, batch: list[Entry], deadline: float) -> None:
        for half in _halves(batch):
            if not self._aside:
                self._turn_aside = asyncio.Lock()  # A host may be started again on another loop.
            spawn_into(self._aside, self._commit_aside(half, deadline))

    async def _commit_aside(self, batch: list[Entry], deadline: float) -> None:
        """Wait for a held row here, where the writes that follow do not wait too."""
        async with self._turn_aside:
            error = await self._try(batch)
        if isinstance(error, HeldError | ConflictError) and len(batch) > 1:
            self._set_aside(batch, deadline)
        elif isinstance(error, HeldError) and time.monotonic() < deadline:
            await asyncio.sleep(_PAUSE_WHILE_HELD)
            self._set_aside(batch, deadline)
        elif error is not None:
            _fail(batch, error)

    async def _try(self, batch: list[Entry]) -> Exception | None:
        """Commit the batch and tell its writers, or else give the error."""
        try:
            seqs = await self._store.write([write for writes, _ in batch for write in writes])
        except Exception as error:
            return error
        start = 0
        for writes, then in batch:
            count = sum(type(write) is NewDelivery for write in writes) if seqs else 0
            then(seqs[start : start + count])
            start += count
        return None


def _halves(batch: list[Entry]) -> list[list[Entry]]:
    middle = len(batch) // 2
    return [batch[:middle], batch[middle:]] if middle else [batch]


def _fail(batch: list[Entry], error: Exception) -> None:
    for _, then in batch:
        # A copy each, since raising an exception changes its traceback.
        own = type(error)(*error.args) if isinstance(error, StoreError) else error
        own.__cause__ = error.__cause__
        then(own)
