"""Steps: calls whose result is stored once, together with what they wrote and sent."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from anyio import to_thread
from pydantic import TypeAdapter

from ferrite.contracts.envelope import Envelope, for_attempt
from ferrite.contracts.errors import EncodingError, HostStateError
from ferrite.dispatch.attempt_bus import AttemptBus
from ferrite.dispatch.retry import Retry, next_delay
from ferrite.dispatch.scope import Scope
from ferrite.dispatch.shield import anyio_shield, uninterrupted
from ferrite.features.workflows import values
from ferrite.features.workflows.execution import Execution
from ferrite.features.workflows.journal import Call, undo_name
from ferrite.features.workflows.raised import Raised
from ferrite.features.workflows.state import Change, Entry, Wait
from ferrite.features.workflows.storage import Edit

current_step: ContextVar["StepAttempt | None"] = ContextVar("ferrite.step", default=None)

_RAISED = TypeAdapter(Raised)


def idempotency_key() -> str:
    """Inside a step: a key that is the same each time that this step of this run is tried."""
    attempt = current_step.get()
    if attempt is None:
        raise HostStateError("idempotency_key() is for a function that flow.step() is running.")
    execution, name = attempt.step.execution, attempt.step.name
    generation = execution.journal.calls[name.removesuffix(undo_name(""))].generation
    return execution.state.digest(name, generation)


class StepAttempt:
    """One try of a step. It has a scope and a bus of its own, made when first needed."""

    _scope: Scope | None = None

    def __init__(self, step: "Step") -> None:
        self.step = step
        #: Changes to the run that wait for the step's transaction.
        self.edits: list[Edit] = []

    @property
    def scope(self) -> Scope:
        if self._scope is None:
            envelope = for_attempt(self.step.envelope, self.step.envelope.attempt)
            self._scope = envelope._scope = Scope(envelope)
            self._scope.bus = self.bus = AttemptBus(
                self.step.execution.storage.dispatcher, self._scope
            )
        return self._scope

    @property
    def in_transaction(self) -> bool:
        return self._scope is not None and self._scope.transaction is not None

    async def connection(self, kind: type) -> Any:
        transaction = await self.step.execution.storage.outbox.transaction_of(self.scope)
        return await transaction.resource(kind)

    async def run(self) -> None:
        """Call the function and store its result. Raises what the function raised."""
        step, execution = self.step, self.step.execution
        began = execution.storage.clock.time()
        token = current_step.set(self)
        try:
            result = await step.work(self)
            if self._scope is not None:
                await uninterrupted(self._scope.clean_up(None))
            await self._store(self._encode(result), began)
        except BaseException as error:
            if self._scope is not None and not self._scope.succeeded:
                await self._scope.abort(error)
            raise
        finally:
            current_step.reset(token)
            if self._scope is not None:
                self._scope.close()
                if self._scope.decided is not None:
                    self._scope.decided.set()

    def _encode(self, result: Any) -> bytes:
        step = self.step
        try:
            return values.encode(step.execution.storage.packer, result, step.returns)
        except EncodingError as error:
            text = f"The result of step {step.name!r} must fit its function's return annotation."
            advice = str(error)
            if step.returns is Any:
                advice = (
                    f"With none, as on a lambda, it must be JSON values, and this "
                    f"{type(result).__name__} is not. Give flow.step(name, fn, argument) a "
                    "function with a return annotation."
                )
            step.execution.abort(EncodingError(f"{text} {advice}"))

    async def _store(self, value: bytes, began: float) -> None:
        step, scope = self.step, self._scope
        details = {"began": began, **step.details, **values.secrecy(step.returns)}
        if step.undo:
            details["undo"] = True

        def edit(change: Change) -> None:
            for each in self.edits:
                each(change)
            change.record("step", step.name, value, **details)
            if step.undoes is not None:
                change.record("undone", step.undoes)
            if scope is not None:
                change.envelopes += scope.held
                change.writes += scope.writes

        if scope is None:
            return await step.execution.checkpoint(edit)
        scope.reached_commit = True
        try:
            await step.execution.checkpoint(edit, scope.transaction)
        finally:
            scope.succeeded = step.execution.journal.calls[step.name].ended is not None


@dataclass(slots=True)
class Step:
    execution: Execution
    envelope: Envelope
    name: str
    work: Callable[[StepAttempt], Awaitable[Any]]
    returns: Any
    rules: Sequence[Retry] = ()
    #: Makes the step that undoes this one, from its result.
    undo: "Callable[[Any], Step] | None" = None
    #: The name of the step that this one undoes.
    undoes: str | None = None
    #: Stored with its result.
    details: dict[str, Any] = field(default_factory=dict)

    def __call__(self) -> Coroutine[Any, Any, Any]:
        return self.execution.call(self.name, "step", self._result)

    async def _result(self, call: Call) -> Any:
        execution, error = self.execution, None
        while call.ended is None:
            if call.failures:
                retry_at = call.failures[-1].details["retry_at"]
                await execution.block(Wait("retry", self.name, retry_at))
            try:
                await (execution.see_through(self.name, self._try) if self.undo else self._try())
                execution.require_going()
            except Exception as failure:
                execution.require_going()
                error = failure
                await self._store_failure(error, len(call.failures) + 1)
        if call.ended.kind == "failed":
            error = error or _RAISED.validate_json(call.ended.value).revive()
            execution.fail(self.name, error, final=call.ended.details["final"])
        # Read back even the first time, so that the workflow sees what a replay would see.
        result = stored_value(execution, call.ended, self.returns)
        if self.undo is not None:
            # Its own copy, since the workflow may change the one that it gets.
            undo, own = self.undo, stored_value(execution, call.ended, self.returns)
            execution.undos[self.name] = lambda: undo(own)()
        return result

    async def _try(self) -> None:
        with self.execution.storage.dispatcher.step(self.name, self.envelope):
            await StepAttempt(self).run()

    async def _store_failure(self, error: Exception, failures: int) -> None:
        raised, delay = Raised.of(error), next_delay(self.rules, error, failures)

        def edit(change: Change) -> None:
            details: dict[str, Any] = {"error": str(raised)}
            if delay is not None:
                return change.record("failed", self.name, retry_at=change.now + delay, **details)
            final = any(rule.matches(error) for rule in self.rules)
            change.record("failed", self.name, _RAISED.dump_json(raised), final=final, **details)

        await self.execution.checkpoint(edit)


def stored_value(execution: Execution, entry: Entry, kind: Any) -> Any:
    try:
        return values.decode(execution.storage.packer, entry.value, kind)
    except EncodingError as error:
        execution.misfit(entry.name, error)


async def invoke(fn: Callable[..., Any], is_async: bool, *args: Any) -> Any:
    """Call a step's function. A plain `def` runs in a thread, as a handler's does."""
    if is_async:
        return await fn(*args)
    result = await uninterrupted(_in_thread(partial(fn, *args)))
    return await result if inspect.isawaitable(result) else result


async def _in_thread(call: Callable[[], Any]) -> Any:
    with anyio_shield():
        return await to_thread.run_sync(call)
