"""The dead letters in a store."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ferrite.contracts.clock import instant
from ferrite.contracts.dead_letters import DeadLetter, DeadLetterFilter, Failure, storable
from ferrite.contracts.errors import EncodingError
from ferrite.contracts.store import EVERYTHING
from ferrite.dispatch.outbox import Observer
from ferrite.durability.jobs import StoredJob
from ferrite.durability.outbox import StoreOutbox
from ferrite.durability.parcels import read_meta
from ferrite.durability.queries import load_queries

_SQL = load_queries(__name__, "sql/dead_letters.sql")
_LIST, _REPLAY, _DISCARD = (
    sql.format(matching=_SQL.matching) for sql in (_SQL.list, _SQL.replay, _SQL.discard)
)
_LAST_SEQ = 2**63 - 1


class StoredDeadLetters:
    def __init__(self, outbox: StoreOutbox, observers: Sequence[Observer]) -> None:
        self._outbox = outbox
        self._store = outbox.store
        self._observers = observers

    async def list(
        self, where: DeadLetterFilter, after: str | None, limit: int
    ) -> Sequence[DeadLetter]:
        arguments, first = _arguments(where)
        rows = await self._store.fetch(_LIST, *arguments, max(first, _seq(after)), limit)
        return [self._letter(row) for row in rows]

    async def replay(self, where: DeadLetterFilter) -> int:
        return await self._in_batches(_REPLAY, where, self._outbox.clock.time())

    async def discard(self, where: DeadLetterFilter) -> int:
        return await self._in_batches(_DISCARD, where)

    async def _in_batches(self, sql: str, where: DeadLetterFilter, *more: Any) -> int:
        # Going on from the last seq keeps a replayed letter that dies again from going round.
        arguments, after = _arguments(where)
        count = 0
        while rows := await self._store.execute(sql, *arguments, after, *more):
            count, after = count + len(rows), max(row[0] for row in rows)
            self._outbox.worker.offer((EVERYTHING,))
        return count

    def notify(self, job: StoredJob, error: BaseException) -> None:
        """Tell the observers of a dead letter that this host has just stored."""
        claim, consumer = job.claim, job.consumer
        for observer in self._observers:
            where = (consumer.destination, consumer.lane.queue.name, claim.key)
            when = (claim.attempts, self._outbox.clock.time())
            row = (claim.seq, claim.message_id, claim.type, *where, claim.meta, claim.body, *when)
            observer.dead_lettered(self._letter((*row, *vars(Failure.of(error)).values()), error))

    def _letter(self, row: Sequence[Any], exception: BaseException | None = None) -> DeadLetter:
        seq, message_id, kind, destination, queue, key, text, body, attempts, *rest = row
        failed_at, error_type, error, traceback = rest
        meta = read_meta(text)
        return DeadLetter(
            id=str(seq),
            message_id=message_id,
            message_type=kind,
            destination=destination,
            queue=queue,
            key=key,
            correlation_id=meta.get("correlation_id", message_id),
            attempts=attempts,
            failed_at=instant(failed_at),
            error_type=error_type,
            error=error,
            traceback=traceback,
            headers=meta.get("headers", {}),
            message=decoded(self._outbox, kind, text, body),
            body=body,
            exception=exception,
        )


def decoded(outbox: StoreOutbox, wire_name: str, meta: str, body: bytes) -> Any:
    """The message, or None if this host does not know its type or cannot read the body."""
    if kind := outbox.handlers.types.get(wire_name):
        with suppress(EncodingError):
            return outbox.packer.decode(body, kind, read_meta(meta).get("content_type"))
    return None


def _arguments(where: DeadLetterFilter) -> tuple[list[Any], int]:
    """The filter's parameters, and the seq to start after. An id is a range of one."""
    texts = (where.message_id, where.message_type, where.destination, where.queue, where.error_type)
    last = _LAST_SEQ if where.id is None else _seq(where.id)
    arguments = [last, *(None if text is None else storable(text) for text in texts)]
    return arguments, 0 if where.id is None else last - 1


def _seq(id: str | None) -> int:
    return int(id) if id and id.isascii() and id.isdecimal() and len(id) < 19 else 0
