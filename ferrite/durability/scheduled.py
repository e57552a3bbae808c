"""`host.scheduled`: the stored messages that were sent with a `delay` or an `at`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from ferrite.contracts.clock import instant
from ferrite.contracts.options import identifier
from ferrite.durability.dead_letters import decoded
from ferrite.durability.outbox import StoreOutbox, receipt
from ferrite.durability.queries import load_queries

_SQL = load_queries(__name__, "sql/scheduled.sql")


@dataclass(frozen=True)
class ScheduledMessage:
    """One delivery that is not due yet. An event has one for each subscriber."""

    #: The message's id, as `send` returned it.
    id: str
    message_type: str
    destination: str
    due_at: datetime
    #: None if this host cannot decode it.
    message: Any = field(repr=False)
    #: Its exact due time and its row, to page from.
    position: tuple[float, int] = field(repr=False)


class Scheduled:
    def __init__(self, outbox: StoreOutbox) -> None:
        self._outbox = outbox
        #: Each ends a feature's own work under an id, and says whether there was any.
        self.cancellers: list[Callable[[str], Awaitable[bool]]] = []

    async def list(
        self, *, after: ScheduledMessage | None = None, limit: int = 1_000
    ) -> Sequence[ScheduledMessage]:
        """One page, soonest first. `after` is the last of the page before."""
        outbox = self._outbox
        position = after.position if after else (0.0, 0)
        rows = await outbox.store.fetch(_SQL.list, outbox.clock.time(), *position, limit)
        return [
            ScheduledMessage(id, kind, to, instant(due), decoded(outbox, kind, *parts), (due, seq))
            for seq, id, kind, to, due, *parts in rows
        ]

    async def cancel(self, id: str | int | UUID) -> bool:
        """Delete a message and free its id. False if there is none, as when it is already due."""
        outbox = self._outbox
        id = identifier(id, "id")
        ended = [await cancel(id) for cancel in self.cancellers]
        # In this order, a call that is cut short can be made again, and nothing runs meanwhile.
        if rows := await outbox.store.execute(_SQL.hold, id, outbox.clock.time()):
            known = {each.address: each.identity for each in await outbox.subscriptions.list()}
            identities = (known.get(to) or self._route_identity(kind, to) for _, kind, to in rows)
            await outbox.store.execute_many(_SQL.forget, [(receipt(id, i),) for i in identities])
            await outbox.store.execute(_SQL.delete, [row[0] for row in rows])
        return bool(rows) or any(ended)

    def _route_identity(self, wire_name: str, uri: str) -> str:
        kind = self._outbox.handlers.types.get(wire_name)
        routes = self._outbox.routes(kind) if kind else ()
        return next((each.identity for each in routes if each.address == uri), f"{wire_name} {uri}")
