"""The insides of a host, as the parts of the admin API read them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from ferrite.admin.views import Page
from ferrite.contracts.errors import EncodingError, HostStateError
from ferrite.durability.queries import load_queries
from ferrite.durability.runtime import Durability
from ferrite.features.workflows import values
from ferrite.wiring.host import Host

T = TypeVar("T")
V = TypeVar("V")

SQL = load_queries(__name__, "queries.sql")
MOST_PER_PAGE = 1_000


class Source:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.dispatcher = host._dispatcher
        self.durability = host._durability

    def stored(self) -> Durability:
        if self.durability is None:
            raise HostStateError(
                "This application has no message store, so it keeps nothing to look at or change. "
                "Add .message_store(...)."
            )
        return self.durability

    def now(self) -> float:
        return (self.durability or self.dispatcher).clock.time()

    async def fetch(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        """No rows, if there is no store."""
        return await self.durability.store.fetch(sql, *args) if self.durability else ()

    def message_type(self, name: str) -> type | None:
        """The class with this wire name, even if no handler takes it, as with a run's signal."""
        return values.message_type(self.host.workflows._storage, name) if self.durability else None

    def decoded(self, body: bytes, kind: Any) -> Any:
        """The value, whose class says what else is secret in it. None if it cannot be had."""
        with suppress(EncodingError):
            return kind and self.stored().packer.decode(body, kind)
        return None


def bad_cursor(cursor: str) -> ValueError:
    return ValueError(f"after must be the `next` of an earlier page, not {cursor!r}.")


def checked_limit(limit: int) -> int:
    if not 1 <= limit <= MOST_PER_PAGE:
        raise ValueError(f"limit must be from 1 to {MOST_PER_PAGE:,}, not {limit}.")
    return limit


def paged(
    found: Sequence[T], limit: int, view: Callable[[T], V], cursor: Callable[[T], str]
) -> Page[V]:
    """`found` was read with a limit one higher, which tells whether there is a next page."""
    more = len(found) > limit
    return Page([view(each) for each in found[:limit]], cursor(found[limit - 1]) if more else None)
