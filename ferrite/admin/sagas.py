"""`admin.sagas`."""

import builtins

from pydantic_core import to_json

from ferrite.admin.masking import Masker
from ferrite.admin.source import Source, bad_cursor, checked_limit, paged
from ferrite.admin.views import Page, SagaInfo
from ferrite.contracts.clock import instant
from ferrite.contracts.dead_letters import storable
from ferrite.contracts.errors import NotFoundError
from ferrite.durability.records import read_record
from ferrite.features.sagas.listing import StoredSaga, list_sagas
from ferrite.features.sagas.saga import ACTIVE, COMPLETED, KIND_PREFIX


class SagaAdmin:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._types = {each.name: each.state_type for each in source.host._assembly.spec.sagas}

    def names(self) -> builtins.list[str]:
        """The sagas that this application declares."""
        return sorted(self._types)

    async def list(
        self,
        *,
        name: str | None = None,
        status: str | None = None,
        after: str | None = None,
        limit: int = 50,
    ) -> Page[SagaInfo]:
        """By name and id."""
        if status not in (None, ACTIVE, COMPLETED):
            raise ValueError(f"status must be {ACTIVE!r} or {COMPLETED!r}, not {status!r}.")
        more = checked_limit(limit) + 1
        if self._source.durability is None:
            return Page([], None)
        found = await list_sagas(
            self._source.durability.store,
            name=name and storable(name),
            status=status,
            after=_position(storable(after)) if after else ("", ""),
            limit=more,
        )

        def view(saga: StoredSaga) -> SagaInfo:
            state = self._masked(saga.name, to_json(saga.state))
            return SagaInfo(saga.name, saga.id, saga.status, saga.version, saga.updated_at, state)

        return paged(found, limit, view, lambda saga: f"{len(saga.name)}_{saga.name}{saga.id}")

    async def show(self, name: str, id: str) -> SagaInfo:
        store = self._source.stored().store
        found = await read_record(store, KIND_PREFIX + storable(name), storable(id))
        if found is None:
            raise NotFoundError(f"No saga {name!r} has the id {id!r}.")
        state = self._masked(name, found.body)
        return SagaInfo(name, id, found.status, found.version, instant(found.updated_at), state)

    def _masked(self, name: str, body: bytes) -> object:
        kind = self._types.get(name)
        return Masker(kind).body(body, self._source.decoded(body, kind))


def _position(cursor: str) -> tuple[str, str]:
    length, _, both = cursor.partition("_")
    if not length.isdecimal():
        raise bad_cursor(cursor)
    return both[: int(length)], both[int(length) :]
