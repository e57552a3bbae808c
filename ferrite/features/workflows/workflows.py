"""`host.workflows`: starting runs, and looking after them."""

import builtins
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from pydantic_core import from_json

from ferrite.contracts.clock import instant, seconds, timestamp
from ferrite.contracts.dead_letters import storable
from ferrite.contracts.envelope import enclose
from ferrite.contracts.errors import ConflictError, EncodingError, NotFoundError
from ferrite.contracts.messages import wire_names
from ferrite.contracts.options import Options, at_least_one, identifier
from ferrite.contracts.runs import Budget, Run, RunStatus, StartOptions
from ferrite.contracts.writes import SaveRecord, Write
from ferrite.dispatch.bus import Bus
from ferrite.dispatch.scope import Scope
from ferrite.dispatch.shield import uninterrupted
from ferrite.durability.records import list_records, read_record
from ferrite.features.workflows import approvals, transitions, values
from ferrite.features.workflows.approvals import Ballot
from ferrite.features.workflows.errors import InvalidTokenError, RunStateError
from ferrite.features.workflows.handle import RunHandle
from ferrite.features.workflows.state import KIND, Change, Snapshot, State
from ferrite.features.workflows.storage import SQL, Storage
from ferrite.features.workflows.tokens import Signer


@dataclass(frozen=True)
class Waiting:
    #: "sleep", "signal", "approval", "children" or "retry".
    kind: str
    name: str
    until: datetime | None
    #: The wire name of the signal that would end it.
    signal: str | None


@dataclass(frozen=True)
class RunInfo:
    id: str
    #: The wire name of its message.
    workflow: str
    status: RunStatus
    created_at: datetime
    updated_at: datetime
    parent: str | None
    deadline: datetime | None
    waiting_for: tuple[Waiting, ...]
    usage: dict[str, float]
    #: As JSON values.
    result: Any
    #: Why it failed or was cancelled.
    error: str | None


class Workflows:
    """Every run in the store. `bus.run(id)` signals, cancels, retries and tells the history."""

    def __init__(self, storage: Storage, signer: Signer) -> None:
        self._storage = storage
        self._signer = signer

    async def list(
        self, *, status: RunStatus | None = None, after: str | None = None, limit: int = 100
    ) -> builtins.list[RunInfo]:
        """Runs in the order of their ids. For the next page, pass the last id as `after`."""
        if status not in (None, *get_args(RunStatus)):
            raise ValueError(f"status must be one of {', '.join(get_args(RunStatus))}: {status!r}.")
        at_least_one(limit, "limit")
        store, first = self._storage.store, storable(after or "")
        records = await list_records(store, KIND, status=status, after=first, limit=limit)
        return [_info(Snapshot._make(each)) for each in records]

    async def get(self, id: str) -> RunInfo:
        return _info(await self._storage.read(identifier(id, "id")))

    async def signal(self, id: str, name: str, json: str | bytes) -> None:
        """Signal a run by wire name and JSON text, for callers that lack the class."""
        storage, body = self._storage, json.encode() if isinstance(json, str) else json
        kind = values.message_type(storage, name)
        if kind is not None:
            body = values.encode(storage.packer, storage.packer.decode(body, kind), kind)
        elif all(name != wait.signal for wait in (await self.get(id)).waiting_for):
            raise NotFoundError(
                f"No class here has the name {name!r}, and no wait is for it. Give the wire name "
                "of the signal's class. An approval takes no signal: redeem its token."
            )
        else:
            body = values.encode(storage.packer, _parsed(body), Any)
        handle = RunHandle(storage, Bus(storage.dispatcher), identifier(id, "id"), None)
        await handle.signal_encoded(name, body, kind, None)

    async def check(self, token: str) -> Ballot:
        """What a token is for, without using it. Raises `InvalidTokenError` as `redeem` would."""
        claims = self._signer.verify(token)
        snapshot = await self._storage.find(claims.run)
        if snapshot is None:
            raise InvalidTokenError("The token's run has ended.")
        return approvals.ballot(self._storage.draft(snapshot), claims)

    async def redeem(self, token: str, *, approved: bool = True, comment: str = "") -> Ballot:
        """Cast the token's one vote."""
        if not isinstance(approved, bool) or not isinstance(comment, str):
            raise TypeError("approved must be a bool, and comment a str.")
        if len(comment) > 10_000:
            raise ValueError(f"comment has {len(comment):,} characters, and may have 10,000.")
        ballot, claims = await self.check(token), self._signer.verify(token)
        await self._storage.update(
            claims.run, lambda change: approvals.vote(change, claims, approved, storable(comment))
        )
        return ballot

    def _handle(self, bus: Bus, id: str, command_type: type | None) -> Run[Any]:
        return RunHandle(self._storage, bus, id, command_type)

    async def _start(
        self, bus: Bus, command: Any, options: StartOptions, transaction: object
    ) -> Run[Any]:
        if unknown := options.keys() - StartOptions.__annotations__.keys():
            known = ", ".join(StartOptions.__annotations__)
            raise TypeError(f"{unknown.pop()}= is not an option of start(). Use {known}.")
        storage, given = self._storage, dict(options)
        deadline, budget = given.pop("deadline", None), given.pop("budget", None)
        parsed = Options.parse(given)
        handle = RunHandle(storage, bus, "", type(command))

        async def work(scope: Scope | None) -> str:
            envelope = enclose(command, parsed, scope.envelope if scope else None)
            delivery = await values.first_delivery(storage, envelope, "start()")
            change = transitions.create(delivery, envelope.id, storage.clock.time())
            _limit(change, deadline, budget)
            writes = [*change.seal(storage.retention)[1], delivery]
            if scope is None:
                if await uninterrupted(self._store(writes, transaction, envelope.id, command)):
                    storage.dispatcher.release((envelope,))
            elif parsed.id is None or not await self._exists(envelope.id, command, scope):
                scope.writes += writes
                handle.stored_by = scope.root
            return envelope.id

        handle.id = await bus._staged("start", work, transaction)
        return handle

    async def _store(
        self, writes: builtins.list[Write], transaction: object, id: str, command: Any
    ) -> bool:
        outbox = self._storage.outbox
        joined = None if transaction is None else await outbox.join(transaction)
        try:
            await outbox.write(writes, joined)
        except BaseException as error:
            if joined is not None:
                await joined.rollback()  # Only to our savepoint.
            # A deadlock is a conflict too, so only finding the run shows that this is a repeat.
            if isinstance(error, ConflictError) and (
                await self._exists(id, command, None)
                or (joined is not None and await read_record(joined, KIND, id))
            ):
                return False
            raise
        return True

    async def _cancel_delayed(self, id: str) -> bool:
        """For `host.scheduled.cancel`: with its delivery deleted, a run could never end."""
        storage = self._storage
        snapshot = await storage.find(id)
        if snapshot is None or not await storage.store.fetch(
            SQL.delayed, id, snapshot.state().workflow, storage.clock.time()
        ):
            return False
        await RunHandle(storage, Bus(storage.dispatcher), id, None).cancel()
        return True

    async def _exists(self, id: str, command: Any, scope: Scope | None) -> bool:
        while scope is not None:
            if any(isinstance(w, SaveRecord) and w[:2] == (KIND, id) for w in scope.writes):
                return True
            scope = scope.parent
        snapshot = await self._storage.find(id)
        if snapshot and (other := snapshot.state().workflow) not in wire_names(type(command)):
            raise RunStateError(f"The id {id!r} belongs to a run of {other}. Choose another.")
        return snapshot is not None


def _limit(change: Change, deadline: Any, budget: Any) -> None:
    state = change.state
    if isinstance(deadline, datetime):
        state.deadline = timestamp(deadline, "deadline")
    elif deadline is not None:
        state.deadline = change.now + seconds(deadline, "deadline", positive=True)
    if budget is None:
        return
    if not isinstance(budget, Mapping) or not all(isinstance(b, Budget) for b in budget.values()):
        raise TypeError('budget= takes a Budget for each unit: {"tokens": Budget(hard=1000)}.')
    limits = {identifier(unit, "A unit"): each for unit, each in budget.items()}
    state.soft = {unit: each.soft for unit, each in limits.items() if each.soft is not None}
    state.hard = {unit: each.hard for unit, each in limits.items() if each.hard is not None}


def _parsed(body: bytes) -> Any:
    try:
        return from_json(body)
    except ValueError as error:
        raise EncodingError(f"The signal is not JSON: {error}.") from None


def _info(snapshot: Snapshot) -> RunInfo:
    state: State = snapshot.state()
    why = state.halted or (state.ending and state.ending.reason)
    return RunInfo(
        id=snapshot.id,
        workflow=state.workflow,
        status=snapshot.status,
        created_at=instant(state.created_at),
        updated_at=instant(snapshot.updated_at),
        parent=state.parent,
        deadline=_instant(state.deadline),
        waiting_for=tuple(
            Waiting(each.kind, each.name, _instant(each.until), next(iter(each.signals), None))
            for each in state.waits
        ),
        usage=dict(state.usage),
        result=None if state.result is None else from_json(state.result),
        error=str(why) if why else None,
    )


def _instant(at: float | None) -> datetime | None:
    return None if at is None else instant(at)
