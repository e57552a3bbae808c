"""A workflow's delivery, from its claim to the commit that parks, retries or ends it.

A run has one delivery for its whole life. While the run waits, that is parked.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any

from ferrite.contracts.envelope import Envelope, Next
from ferrite.contracts.errors import EncodingError, NotFoundError, WiringError
from ferrite.contracts.messages import Event, reply_type
from ferrite.contracts.store import Claim
from ferrite.contracts.writes import NewDelivery, Parcel, Settlement
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff, Retrying, after_failure
from ferrite.dispatch.scope import scope_of
from ferrite.dispatch.shield import cancelling
from ferrite.durability.jobs import Consumer
from ferrite.features.workflows import transitions, values
from ferrite.features.workflows.bus import FlowBus
from ferrite.features.workflows.conclusion import Conclusion
from ferrite.features.workflows.errors import ReplayError, RunStateError
from ferrite.features.workflows.execution import Execution, Suspended, current_execution
from ferrite.features.workflows.flow import Flow
from ferrite.features.workflows.marks import MARK, marked
from ferrite.features.workflows.settings import Settings
from ferrite.features.workflows.storage import SQL, Storage
from ferrite.features.workflows.watch import Watch

_reply_type: Callable[[type], Any] = cache(reply_type)

#: Each wake replays the whole history, so a run that waits in an endless loop would come to take
#: all of its host's time.
MOST_SUSPENSIONS = 5_000


class _PrunedError(Exception): ...


def run_id(claim: Claim, endpoint: Endpoint) -> str:
    """The message's id. An event's has the handler's name added, as each subscriber has a run."""
    if issubclass(endpoint.message_type, Event):
        return f"{claim.message_id}/{claim.address.partition(' ')[2]}"
    return claim.message_id


async def open_workflow(settings: Settings, envelope: Envelope, call_next: Next) -> Any:
    """The outermost middleware. It has the last word, whatever the application's may catch."""
    execution, kind = current_execution.get(), type(envelope.message)
    if execution is None or envelope._completion != execution.completion:
        raise WiringError(
            f"The handler of {kind.__name__} is a workflow, which may outlive its caller and so "
            "cannot be invoked. Use bus.start(command), or flow.child() in a workflow."
        )
    storage, scope = execution.storage, scope_of(envelope)
    flow = scope.values[Flow] = Flow(execution, envelope, settings)
    scope.bus = FlowBus(flow, scope)
    reply = await call_next(envelope)
    change = execution.draft()
    if execution.stop is not None or change.state.ending is not None:
        raise execution.stop or Suspended()
    change.state.result = values.encode(storage.packer, reply, _reply_type(kind)).decode()
    transitions.finish(change, "completed")
    scope.writes += change.seal(storage.retention)[1]
    return reply


async def run_workflow(envelope: Envelope, call_next: Next) -> Any:
    """The innermost middleware, so that undos run while the handler's providers are alive."""
    execution = current_execution.get()
    assert execution is not None
    if execution.stop is not None:  # Middleware has caught it, and is calling again.
        raise execution.stop
    work: Callable[[], Awaitable[Any]] = partial(call_next, envelope)
    if execution.state.ending is not None:
        await _recall(execution, work)
        work = partial(_undo, execution)
    try:
        return await execution.enclose(work)
    except Exception as error:
        if execution.stop is None:
            await execution.release(error)
        raise


async def _recall(execution: Execution, workflow: Callable[[], Awaitable[Any]]) -> None:
    """Replay the workflow as far as it once got, to learn how to undo its steps."""
    execution.recalling = True
    try:
        await execution.enclose(workflow)
    except Exception as error:
        if error is execution.stop and not isinstance(error, Suspended):
            raise
    execution.recalling, execution.stop, execution.waiters = False, None, set()


async def _undo(execution: Execution) -> None:
    for name in reversed(list(execution.journal.to_undo)):
        if name not in execution.undos:
            execution.misfit(name, "It has to be undone, but the code no longer gets to it.")
        await execution.undos[name]()
    execution.abort(Suspended())


def _too_long(id: str) -> ReplayError:
    return ReplayError(
        f"Run {id!r} has been suspended {MOST_SUSPENSIONS:,} times, and each wake replays all that "
        "came before. Have a long loop start its successor with bus.start() and return, and then "
        "retry this run."
    )


def refuse_runs(storage: Storage, endpoint: Endpoint, consumer: Consumer) -> None:
    """Keep runs from a handler that is no workflow, which would never end them.

    A host that lacks the handler cannot tell, and a deploy may take the `Flow` away.
    """
    inner = consumer.attempt

    async def refuse(claim: Claim) -> Outcome:
        id = run_id(claim, endpoint)
        error = WiringError(
            f"Run {id!r} is for {endpoint.handler.where}, which is not a workflow. Give it a "
            "`flow: Flow` parameter and retry the run, or use bus.send()."
        )
        try:
            await storage.update(id, partial(transitions.halt, seq=claim.seq, error=error))
        except NotFoundError:
            pass
        except asyncio.CancelledError:
            return Ended.ABANDONED
        except Exception as trouble:
            storage.worker.troubled(trouble)
            return PutOff(storage.store.poll_interval)
        return Dead(error)

    consumer.attempt = lambda claim, completion: (
        refuse(claim) if claim.meta.startswith(MARK) else inner(claim, completion)
    )


class Runner:
    def __init__(self, watch: Watch, endpoint: Endpoint, consumer: Consumer) -> None:
        self._watch = watch
        self._storage = watch.storage
        self.endpoint = endpoint
        self._inner = consumer.attempt
        self.consumer = consumer
        consumer.attempt = self._attempt
        watch.run_ids[consumer] = partial(run_id, endpoint=endpoint)

    async def _attempt(self, claim: Claim, completion: Settlement) -> Outcome:
        try:
            execution = await self._load(claim, completion)
            if execution is None:
                return Ended.DONE
            outcome: Outcome = Suspended()
            if self._has_code_to_run(execution):
                outcome = await self._run(execution, claim)
            if isinstance(outcome, Ended):
                self._storage.tell_watchers(execution.id, ended=True)
                return outcome
            return await Conclusion(execution, claim, self.consumer).store(outcome)
        except _PrunedError as error:
            return Dead(RunStateError(*error.args))
        except asyncio.CancelledError as error:
            return Ended.ABANDONED if cancelling() else Retrying(1, error)
        except Exception as error:
            # Only the store fails here, which must never be what ends a run.
            outcome = after_failure((), error, 1)
            return (
                PutOff(self._storage.store.poll_interval) if isinstance(outcome, Dead) else outcome
            )

    async def _load(self, claim: Claim, completion: Settlement) -> Execution | None:
        storage, id = self._storage, run_id(claim, self.endpoint)
        snapshot, is_marked = await storage.find(id), claim.meta.startswith(MARK)
        if snapshot is None:  # It was sent or published, and not started.
            if is_marked:
                raise _PrunedError(
                    f"Run {id!r} has been pruned, so a replay would repeat its steps. "
                    "Discard this dead letter, and start a new run if one is wanted."
                )
            parcel = marked(Parcel(*claim[6:12]))
            where = (claim.address, self.consumer.destination, self.consumer.lane.queue.name)
            change = transitions.create(NewDelivery(parcel, *where), id, storage.clock.time())
            change.state.seq = claim.seq
            change.writes.append(completion._replace(action="hold"))
            snapshot = await storage.commit(change)
        execution = Execution(storage, snapshot, completion, self.endpoint.handler.retry)
        state = execution.state
        if snapshot.status in ("completed", "cancelled") or state.seq not in (None, claim.seq):
            return None  # The same id gives the same run.
        if not is_marked:  # After the record, or a crash between the two would look like pruning.
            await storage.store.execute(SQL.mark, claim.seq, marked(Parcel(*claim[6:12])).meta)
        execution.journal.absorb(await storage.history(snapshot))
        if snapshot.status == "failed":  # Its dead letter was replayed.
            await execution.prepare(transitions.reopen)
        deadline = execution.state.deadline or math.inf
        if execution.state.ending is None and deadline <= storage.clock.time():
            await execution.prepare(partial(transitions.cancel, reason="Its deadline passed."))
        return execution

    def _has_code_to_run(self, execution: Execution) -> bool:
        state = execution.state
        return state.ending is None or bool(execution.journal.to_undo and not state.groups)

    async def _run(self, execution: Execution, claim: Claim) -> Outcome:
        current_execution.set(execution)
        self._watch.add(execution)
        try:
            outcome = await self._inner(claim, execution.completion)
        finally:
            self._watch.discard(execution)
        if isinstance(outcome, Ended):
            return outcome
        if isinstance(execution.stop, Suspended):
            if execution.state.suspensions >= MOST_SUSPENSIONS and execution.state.ending is None:
                return Dead(_too_long(execution.id))
            return execution.stop
        if isinstance(execution.stop, ReplayError | EncodingError):
            return Dead(execution.stop)
        if isinstance(outcome, Retrying) and execution.is_final(outcome.error):
            return Dead(outcome.error)
        return outcome
