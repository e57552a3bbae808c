"""Group commit: writers that arrive while one commit is in flight share the next."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence

from ferrite.contracts.errors import ConflictError, StoreError
from ferrite.contracts.store import MessageStore
from ferrite.contracts.writes import NewDelivery, Write
from ferrite.dispatch.lanes import spawn

Seqs = Sequence[int | None]
Entry = tuple[Sequence[Write], Callable[[Seqs | Exception], None]]

_MOST_WRITES = 2_000
_MOST_BYTES = 16 * 2**20


class Committer:
    """Batches follow the load, and a lone writer waits for nobody."""

    def __init__(self, store: MessageStore) -> None:
        self._store = store
        self._waiting: deque[Entry] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, writes: Sequence[Write], then: Callable[[Seqs | Exception], None]) -> None:
        """Commit `writes`, all or none, and call `then` with the new seqs or the error."""
        self._waiting.append((writes, then))
        if self._task is None:
            self._task = spawn(self._run())

    async def write(self, writes: Sequence[Write]) -> Seqs:
        future: asyncio.Future[Seqs | Exception] = asyncio.get_running_loop().create_future()
        self.submit(writes, lambda result: None if future.done() else future.set_result(result))
        result = await future
        if isinstance(result, Exception):
            raise result
        return result

    async def flush(self) -> None:
        while self._task is not None:
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            while self._waiting:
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
        try:
            seqs = await self._store.write([write for writes, _ in batch for write in writes])
        except Exception as error:
            if isinstance(error, ConflictError) and len(batch) > 1:
                # Nothing was written. Halving finds the entry at fault and spares the others.
                await self._commit(batch[: len(batch) // 2])
                await self._commit(batch[len(batch) // 2 :])
                return
            for _, then in batch:
                # A copy each, since raising an exception changes its traceback.
                own = type(error)(*error.args) if isinstance(error, StoreError) else error
                own.__cause__ = error.__cause__
                then(own)
            return
        start = 0
        for writes, then in batch:
            count = sum(type(write) is NewDelivery for write in writes) if seqs else 0
            then(seqs[start : start + count])
            start += count
