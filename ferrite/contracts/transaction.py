"""An open database transaction, as dispatch sees it."""

from collections.abc import Sequence
from typing import Any, Protocol

from ferrite.contracts.writes import Write


class Transaction(Protocol):
    """Either a store's own transaction, or a savepoint inside a caller's."""

    #: Whether it is a caller's, and so commits later or never.
    borrowed: bool

    async def resource(self, kind: type) -> Any:
        """The connection or session of this type that works inside the transaction."""

    async def fetch(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        """As `MessageStore.fetch`, but seeing what this transaction has written."""

    async def flush(self) -> None:
        """Run the statements that a session has put off, without committing them."""

    async def savepoint(self) -> None:
        """Mark a point that `release` or `undo` ends. Savepoints nest."""

    async def release(self) -> None:
        """Keep what was written since the innermost savepoint."""

    async def undo(self) -> None:
        """Take back all since the innermost savepoint, or all if there is none, and stay open."""

    async def commit(self, writes: Sequence[Write]) -> Sequence[int | None]:
        """Add `writes` and commit, as `MessageStore.write` does. On an error, call `rollback`."""

    async def rollback(self) -> None:
        """End the transaction without its writes. Never fails, and may be called again."""
