"""Making, checking and printing the store's schema, for a host that is not running."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ferrite.admin.source import Source
from ferrite.contracts.errors import SchemaError, StoreError
from ferrite.routing.database_queues import SCHEMA as QUEUES_SCHEMA
from ferrite.wiring.host import Host


class Schema:
    def __init__(self, host: Host) -> None:
        durability = Source(host).stored()
        self._store, self._clock = durability.store, durability.clock
        self._migrations = self._store.migrations()
        spec = host._assembly.spec
        uris = [*(each.uri or "" for each in spec.routes), *(each.uri for each in spec.listeners)]
        self._has_queues = any(uri.startswith("queue://") for uri in uris)

    async def migrate(self) -> int:
        """Apply what is missing, whatever the store's `migrate` says. Gives the version."""
        async with self._opened(migrate=True):
            return len(self._migrations)

    async def verify(self) -> int:
        """Gives the version, or raises `SchemaError` if that is wrong or a table is unreadable."""
        async with self._opened(migrate=False):
            for table in re.findall(r"^CREATE TABLE (\S+) \(", self.sql(), flags=re.MULTILINE):
                try:
                    await self._store.fetch(f"SELECT * FROM {table} LIMIT 0")
                except StoreError as error:
                    await self._store.fetch("SELECT 1")  # Raises if the server has gone.
                    raise SchemaError(f"The table {table} cannot be read: {error}") from None
            return len(self._migrations)

    def sql(self, applied: int = 0) -> str:
        """The script that brings a schema at version `applied` up to date."""
        if not 0 <= applied <= len(self._migrations):
            raise ValueError(f"Versions go from 0 to {len(self._migrations)}, not to {applied}.")
        numbered = list(enumerate(self._migrations, 1))[applied:]
        return "\n".join(f"-- Version {n}\n{script}\n" for n, script in numbered)

    @asynccontextmanager
    async def _opened(self, migrate: bool) -> AsyncIterator[None]:
        store = self._store
        before, store.migrate = store.migrate, migrate
        try:
            await store.open(self._clock, None)
        finally:
            store.migrate = before
        try:
            if self._has_queues:
                shared = store.beside(QUEUES_SCHEMA)
                shared.migrate = migrate
                await shared.open(self._clock, None)
                await shared.close()
            yield
        finally:
            await store.close()
