"""Reaching one PostgreSQL server, and speaking of it without its password."""

import re
from typing import Any
from urllib.parse import urlsplit

import asyncpg

from ferrite.contracts.errors import ConflictError, LeaseLostError, StoreError

#: What the driver raises when the server or the way to it fails.
FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

CONNECT_TIMEOUT = 5.0


class Server:
    def __init__(self, source: "str | asyncpg.Pool[Any]", options: dict[str, Any]) -> None:
        #: The application's own pool, if it gave one.
        self.pool = source if isinstance(source, asyncpg.Pool) else None
        self.options = {"timeout": CONNECT_TIMEOUT, **options}
        self._url = ""
        self.name = "PostgreSQL behind the application's pool"
        if self.pool is None:
            self._url, self.name = _parse(source)

    async def connect(self, *_: Any, **__: Any) -> Any:
        if self.pool is None:
            return await asyncpg.connect(self._url, **self.options)
        # With the pool's settings but outside its count, so a full pool cannot stop renewals.
        return await self.pool._get_new_connection()  # type: ignore[attr-defined]

    async def create_pool(self, size: int) -> "asyncpg.Pool[Any]":
        return await asyncpg.create_pool(
            connect=self.connect,
            min_size=0,
            max_size=size,
            reset=_no_reset,
            max_inactive_connection_lifetime=0,  # Its timer costs a tenth of a round trip.
        )

    def error(self, failure: BaseException, kind: type[StoreError] = StoreError) -> StoreError:
        code = getattr(failure, "sqlstate", None) or ""
        if code == "FE001":
            return LeaseLostError("Another host has claimed the delivery.")
        if code in ("FE002", "40001", "40P01"):  # The last two: serialization failure, deadlock.
            return ConflictError(f"Another transaction came first: {failure}.")
        if code == "25P02":
            return StoreError(
                "A statement failed and its error was caught, so PostgreSQL aborted the "
                "transaction. Let the error out, or wrap the statement in `conn.transaction()`."
            )
        return kind(f"{self.name} failed: {str(failure) or type(failure).__name__}")


async def _no_reset(connection: object) -> None:
    """Saves a round trip on each release. asyncpg still rolls back an open transaction."""


def _parse(url: object) -> tuple[str, str]:
    """A URL for asyncpg, and a name for the server."""
    if hasattr(url, "render_as_string"):  # SQLAlchemy's URL, whose str() hides the password.
        url = url.render_as_string(hide_password=False)
    dsn, known = re.subn(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", str(url).strip())
    try:
        parts = urlsplit(dsn)
        place = parts.netloc.rpartition("@")[2]
        # An unescaped / ? or # in a password would put the rest of it where errors quote it.
        hosts = (re.fullmatch(r"(\[.*\]|[^:]*)(:\d+)?", host) for host in place.split(","))
        sound = all(hosts) and "@" not in parts.path + parts.fragment + parts.query.split("=")[0]
    except ValueError:
        sound = False
    if not known or not sound:
        raise ValueError(
            "The store needs an asyncpg pool or a URL like postgresql://user:password@host/db, "
            "with any / ? # or @ in the password percent-encoded."
        )
    return dsn, f"PostgreSQL at {place or 'the default host'}{parts.path}"
