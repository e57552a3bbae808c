"""Reaching one PostgreSQL server, and speaking of it without its password."""

import re
import socket
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import asyncpg

from ferrite.contracts.errors import ConflictError, LeaseLostError, StoreError
from ferrite.contracts.store import HeldError

#: What the driver raises when the server or the way to it fails.
FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

CONNECT_TIMEOUT = 5.0

# By default a server takes over two hours to notice that a client's machine has gone, and keeps
# that client's locks from the host that has taken over its work.
_KEEP_ALIVE = """
SELECT set_config(name, wanted, false)
FROM pg_settings JOIN (
    VALUES ('tcp_keepalives_idle', '15'), ('tcp_keepalives_interval', '5'),
           ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '30000')
) AS settings (name, wanted) USING (name)
WHERE source = 'default' AND pg_backend_pid() = {pid:d}
"""
_PROBES = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3, "TCP_USER_TIMEOUT": 30_000}
_CHOSEN = "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name LIKE 'tcp%'"


class Server:
    def __init__(self, source: "str | asyncpg.Pool[Any]", options: dict[str, Any]) -> None:
        #: The application's own pool, if it gave one.
        self.pool = source if isinstance(source, asyncpg.Pool) else None
        self.options = {"timeout": CONNECT_TIMEOUT, **options}
        self._url = ""
        self._sets_keep_alive = True
        self.name = "PostgreSQL behind the application's pool"
        if self.pool is None:
            self._url, self.name = _parse(source)

    async def connect(self, *_: Any, **__: Any) -> Any:
        if self.pool is None:
            return await self._kept_alive(await asyncpg.connect(self._url, **self.options))
        # With the pool's settings but outside its count, so a full pool cannot stop renewals.
        return await self.pool._get_new_connection()  # type: ignore[attr-defined]

    async def _kept_alive(self, connection: Any) -> Any:
        _probe_when_idle(connection._transport.get_extra_info("socket"))
        if self._sets_keep_alive:
            sql = _KEEP_ALIVE.format(pid=connection.get_server_pid())
            try:
                status = await connection.execute(sql, timeout=self.options["timeout"])
                # No row: the operator has set them, or the session belongs to a pooler.
                if status != "SELECT 0":
                    # Later connections get them at start-up, which RESET ALL goes back to.
                    chosen = await connection.fetch(_CHOSEN, timeout=self.options["timeout"])
                    given = self.options.get("server_settings") or {}
                    self.options["server_settings"] = {**dict(chosen), **given}
            except BaseException:
                connection.terminate()
                raise
            self._sets_keep_alive = False
        return connection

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
        if code == "55P03":
            return HeldError(
                "An open transaction holds this message's id, saga or run. End that one first "
                "or, if it is your own, pass it as transaction=."
            )
        if code == "25P02":
            return StoreError(
                "A statement failed and its error was caught, so PostgreSQL aborted the "
                "transaction. Let the error out, or wrap the statement in `conn.transaction()`."
            )
        return kind(f"{self.name} failed: {str(failure) or type(failure).__name__}")


def _probe_when_idle(link: socket.socket) -> None:
    """Have the system end a connection that has gone dead, even while the listener's is alive."""
    if link.family in (socket.AF_INET, socket.AF_INET6):
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if hasattr(socket, name):  # Each system has its own few.
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def _no_reset(connection: object) -> None:
    """Saves a round trip on each release. asyncpg still rolls back an open transaction."""


def _parse(url: object) -> tuple[str, str]:
    """A URL for asyncpg, and a name for the server."""
    if hasattr(url, "render_as_string"):  # SQLAlchemy's URL, whose str() hides the password.
        url = url.render_as_string(hide_password=False)
    dsn, known = re.subn(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", str(url).strip())
    try:
        parts = urlsplit(dsn)
        login, _, place = parts.netloc.rpartition("@")
        hosts = [re.fullmatch(r"(?:\[.*\]|[^:]*)(?::(\d+))?", host) for host in place.split(",")]
        # An unescaped / ? # or @ in a password would put the rest of it where errors quote it.
        stray = "@" in login + parts.path + parts.fragment + parts.query.split("=")[0]
        sound = not stray and all(host and int(host[1] or 0) < 2**16 for host in hosts)
    except ValueError:
        sound = False
    if not known or not sound:
        raise ValueError(
            "The store needs an asyncpg pool or a URL like postgresql://user:password@host/db, "
            "with any / ? # or @ in the password percent-encoded."
        )
    # SQLAlchemy's URLs have these two, which asyncpg would send to the server as settings.
    query = [
        ("sslmode" if name == "ssl" else name, value)
        for name, value in parse_qsl(parts.query)
        if name != "prepared_statement_cache_size"
    ]
    dsn = f"{dsn.partition('?')[0]}?{urlencode(query)}"
    return dsn, f"PostgreSQL at {place or 'the default host'}{parts.path}"
