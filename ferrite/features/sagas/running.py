"""Running a saga's handler: read the state before it, and add the new state to its commit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ferrite.contracts.envelope import Envelope, Next
from ferrite.contracts.errors import WiringError
from ferrite.contracts.messages import Query
from ferrite.contracts.writes import SaveRecord
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.outcomes import log
from ferrite.dispatch.retry import Retry
from ferrite.dispatch.scope import Scope, scope_of
from ferrite.durability.outbox import StoreOutbox
from ferrite.durability.records import read_record
from ferrite.features.sagas.saga import (
    ACTIVE,
    COMPLETED,
    Definition,
    Saga,
    SagaCompletedError,
    SagaNotStartedError,
)
from ferrite.features.sagas.state import StoredState, field_names
from ferrite.features.sagas.turns import Key, Turns

#: For a stored message that is early, unless the application has a rule: about ten minutes.
WAIT_FOR_START = Retry(attempts=20, on=SagaNotStartedError)


class SagaRunner:
    """One kind of saga in one host: two middleware, and the source of a `Saga` parameter."""

    def __init__(self, definition: Definition, outbox: StoreOutbox, turns: Turns) -> None:
        self.definition = definition
        # The message types whose callers expect more than None.
        self._replying: set[type] = set()
        # The queries that have no transaction to check, and so need no turn.
        self._glancing: set[type] = set()
        self._outbox = outbox
        self._turns = turns
        self._header = f"ferrite-saga-{definition.name}"

    def saga_of(self, envelope: Envelope) -> Any:
        return scope_of(envelope).values[self]

    def notice(self, endpoint: Endpoint) -> None:
        if endpoint.shape.reply_due:
            self._replying.add(endpoint.message_type)
        if issubclass(endpoint.message_type, Query) and not endpoint.transactional:
            self._glancing.add(endpoint.message_type)

    async def in_turn(self, envelope: Envelope, call_next: Next) -> Any:
        """Outermost, so that it waits before any middleware can have opened the transaction."""
        key = None
        # Middleware may yet refuse or mend a message with a bad key. If not, `run` raises.
        with suppress(Exception):
            key = (self.definition.kind, self.definition.id_of(envelope.message))
        scope = scope_of(envelope)
        if key is not None and not self._only_asks(scope):
            await self._turns.take(scope, key)
        return await call_next(envelope)

    async def run(self, envelope: Envelope, call_next: Next) -> Any:
        """Innermost, so that a handler's changes are dropped even if middleware hides its error."""
        definition, message, scope = self.definition, envelope.message, scope_of(envelope)
        id = definition.id_of(message)
        key = (definition.kind, id)
        for caller in _lineage(scope):
            if key in caller.values:
                return await self._run_within(caller, key, envelope, call_next)

        state = StoredState(self._outbox.packer, definition.state_type)
        found = await self._read(scope, key)
        if found is None:
            # A saga's own timeout cannot be early, so its saga has completed and been pruned.
            if envelope.headers.get(self._header) == _mark(id, envelope):
                return self._ignore(envelope, id)
            if not isinstance(message, definition.started_by):
                raise SagaNotStartedError(
                    f"Saga {definition.name!r} has not started for the key {id!r}. If "
                    f"{type(message).__name__} may start it, add that to started_by=."
                )
            version, status, body = 0, ACTIVE, b""
            saga = Saga(definition.state_type(), id=id, is_new=True)
        else:
            version, status, body = found
            if status == COMPLETED and not isinstance(message, Query):
                return self._ignore(envelope, id)
            saga = Saga(state.read(body), id=id)
            saga._completed = status == COMPLETED

        before = state.write(saga.state) if found and self._only_asks(scope) else None
        scope.values[self], scope.values[key] = saga, (saga, state)
        try:
            reply = await call_next(envelope)
        finally:
            scope.values.pop(key, None)
        if status == COMPLETED:
            return reply
        body = state.write(saga.state)
        if body == before and not (saga.completed or scope.held or scope.transaction):
            return reply  # Nothing rests on what this query read, so it need disturb nobody.
        # Saved even if unchanged: what the handler did is right only for the version that it read.
        self._save(scope, key, version, saga, body)
        return reply

    async def _read(self, scope: Scope, key: Key) -> tuple[int, str, bytes] | None:
        """The version, status and body, as earlier calls in this attempt have left them."""
        for each in _lineage(scope):
            if saves := _saves(each, key):
                return saves[-1].version + 1, saves[-1].status, saves[-1].body
        # Only a caller's transaction can hold changes that the store cannot see yet.
        lent = scope.root.transaction if scope.root.borrowed else None
        record = await read_record(lent or self._outbox.store, *key)
        return None if record is None else (record.version, record.status, record.body)

    def _save(self, scope: Scope, key: Key, version: int, saga: Saga[Any], body: bytes) -> None:
        now = self._outbox.clock.time()
        status, expiry = ACTIVE, None
        if saga.completed:
            status, expiry = COMPLETED, now + self.definition.retention
        scope.writes.append(SaveRecord(*key, version, status, body, expiry))
        for position, held in enumerate(scope.held):
            if held.options.due(now) is not None:
                headers = {**held.headers, self._header: _mark(saga.id, held)}
                scope.held[position] = held.replace(headers=headers)
        if scope.parent is None:
            return
        root = scope.root

        async def check_order(error: BaseException | None) -> None:
            # Otherwise the attempt would conflict with itself, and be run again for ever.
            versions = [each.version for each in _saves(root, key)]
            if error is None and len(set(versions)) < len(versions):
                raise WiringError(
                    f"Two branches of one attempt changed saga {self.definition.name!r}, key "
                    f"{saga.id!r}, side by side. Await those calls one after the other."
                )

        root.cleanups.append(check_order)

    async def _run_within(self, owner: Scope, key: Key, envelope: Envelope, call_next: Next) -> Any:
        """Lend the saga of a handler that is still running to a call that it has made."""
        saga, state = owner.values[key]
        if saga.completed and not isinstance(envelope.message, Query):
            return self._ignore(envelope, saga.id)
        held, body, completed = saga.state, state.write(saga.state), saga.completed

        async def undo(error: BaseException | None) -> None:
            if error is not None:
                # In place, since the caller may have the object in a variable.
                restored = state.read(body)
                for name in field_names(restored) or ():
                    object.__setattr__(held, name, getattr(restored, name))
                saga.state, saga._completed = held, completed

        scope = scope_of(envelope)
        scope.values[self] = saga
        try:
            reply = await call_next(envelope)
        except BaseException as error:
            await undo(error)
            raise
        for each in _lineage(scope):
            if each is owner:
                break
            each.cleanups.append(undo)
        return reply

    def _only_asks(self, scope: Scope) -> bool:
        return scope.parent is None and type(scope.envelope.message) in self._glancing

    def _ignore(self, envelope: Envelope, id: str) -> None:
        name, kind = self.definition.name, type(envelope.message)
        if kind in self._replying and envelope._awaited:
            raise SagaCompletedError(
                f"Saga {name!r} has completed for the key {id!r}, so {kind.__name__} has no reply."
            )
        log.info("Saga %r has completed for the key %r, and ignores %s", name, id, kind.__name__)


def _mark(id: str, envelope: Envelope) -> str:
    """Names the message too, since all that follows from it inherits its headers."""
    return f"{id} {envelope.id}"


def _lineage(scope: Scope | None) -> Iterator[Scope]:
    """The scope, and then each call that it is nested in."""
    while scope is not None:
        yield scope
        scope = scope.parent


def _saves(scope: Scope, key: Key) -> Sequence[SaveRecord]:
    return [each for each in scope.writes if type(each) is SaveRecord and each[:2] == key]
