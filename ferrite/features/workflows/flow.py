"""`Flow`: the parameter that makes a handler a durable workflow."""

from collections.abc import (
    AsyncIterable,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
    Mapping,
    Sequence,
)
from datetime import datetime
from functools import partial
from typing import Any, Concatenate, Literal, TypeVar, TypeVarTuple, overload
from uuid import UUID

from ferrite.contracts.clock import Duration, seconds, timestamp
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import WiringError
from ferrite.contracts.messages import Command
from ferrite.contracts.options import at_least_one, identifier, identifiers
from ferrite.contracts.runs import is_amount
from ferrite.dispatch.retry import DEFAULT_RETRY, Retry
from ferrite.features.workflows import transitions, values, waits
from ferrite.features.workflows.approvals import Approval, open_poll
from ferrite.features.workflows.children import After, FanOut, Outcomes, check_graph
from ferrite.features.workflows.errors import ReplayError
from ferrite.features.workflows.execution import Execution
from ferrite.features.workflows.journal import Call, undo_name
from ferrite.features.workflows.settings import Settings
from ferrite.features.workflows.state import Change, Entry, Group, frame_name
from ferrite.features.workflows.steps import Step, StepAttempt, current_step, invoke
from ferrite.features.workflows.storage import Edit
from ferrite.features.workflows.topics import topic_of

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
# A call takes its name when it is made and not when it is awaited, so none is `async def`.
Later = Coroutine[Any, Any, T]
Rules = Retry | Sequence[Retry]


class Flow:
    """A run's checkpoints. The workflow is replayed from the top, past all that is stored."""

    def __init__(self, execution: Execution, envelope: Envelope, settings: Settings) -> None:
        self._execution = execution
        self._envelope = envelope
        self._settings = settings
        #: The run's id.
        self.id = execution.id

    @overload
    def step(
        self,
        name: str,
        fn: Callable[[*Ts], Awaitable[T]],
        *args: *Ts,
        undo: Callable[[T], object] | None = None,
        retry: Rules = (),
    ) -> Later[T]: ...
    @overload
    def step(
        self,
        name: str,
        fn: Callable[[*Ts], T],
        *args: *Ts,
        undo: Callable[[T], object] | None = None,
        retry: Rules = (),
    ) -> Later[T]: ...
    def step(  # type: ignore[misc]  # mypy cannot match *Ts with *args: Any.
        self, name: str, fn: Any, *args: Any, undo: Any = None, retry: Rules = ()
    ) -> Any:
        """Call `fn(*args)` unless its result is stored, and give that result.

        `undo(result)` runs if the run later fails for good or is cancelled.
        """
        return self._step(self._claim(name), fn, args, undo, retry, False)()

    def transaction(
        self,
        name: str,
        fn: Callable[Concatenate[Any, ...], Awaitable[T]],
        *args: Any,
        undo: Callable[[Any, T], Awaitable[object]] | None = None,
        retry: Rules = (),
    ) -> Later[T]:
        """A step whose `fn(connection, *args)` writes in the transaction of its checkpoint."""
        return self._step(self._claim(name), fn, args, undo, retry, True)()

    def _step(
        self, name: str, fn: Any, args: Sequence[Any], undo: Any, retry: Rules, writes: bool
    ) -> Step:
        rules = tuple(retry) if isinstance(retry, Sequence) else (retry,)
        if rules and not all(isinstance(rule, Retry) for rule in rules):
            raise TypeError(f"retry= takes Retry(attempts=, wait=, on=), not {retry!r}.")
        shape = self._settings.shape_of(fn)
        if writes and not shape.is_async:
            raise WiringError(f"flow.transaction({name!r}) needs an `async def`, not {fn!r}.")

        async def work(attempt: StepAttempt) -> Any:
            if not writes:
                return await invoke(fn, shape.is_async, *args)
            resources = self._execution.storage.store.resources
            kind = resources.get(shape.first) or next(iter(resources.values()))
            return await fn(await attempt.connection(kind), *args)

        step = Step(self._execution, self._envelope, name, work, shape.returns, rules)
        if undo is not None:
            self._settings.shape_of(undo)  # Refused now, and not when it is needed.
            step.undo = partial(self._undoing, name, undo, rules, writes)
        return step

    def _undoing(self, name: str, fn: Any, rules: Sequence[Retry], writes: bool, got: Any) -> Step:
        rules = (*rules, *self._execution.rules, DEFAULT_RETRY)
        step = self._step(undo_name(name), fn, (got,), None, rules, writes)
        work = step.work

        async def for_no_result(attempt: StepAttempt) -> None:
            await work(attempt)

        step.work, step.returns, step.undoes = for_no_result, type(None), name
        return step

    def sleep(self, name: str, duration: Duration) -> Later[None]:
        """Go on after `duration`, counted from when the run first got here."""
        length = seconds(duration, "duration")
        return self._sleep(name, lambda now: now + length)

    def sleep_until(self, name: str, at: datetime) -> Later[None]:
        """Go on at `at`, or at once if that has passed."""
        end = timestamp(at, "at")
        return self._sleep(name, lambda now: end)

    def _sleep(self, name: str, end: Callable[[float], float]) -> Later[None]:
        name, execution = self._claim(name), self._execution
        return execution.call(name, "sleep", partial(waits.sleep, execution, name, end))

    def wait_for(
        self,
        name: str,
        kind: type[T],
        *,
        timeout: Duration | None = None,
        key: str | int | UUID | None = None,
    ) -> Later[T]:
        """The next signal of this class or, with `key`, the next published event with that key.

        Raises `WaitTimeoutError` if none comes within `timeout`.
        """
        if not isinstance(kind, type):
            raise TypeError(f"wait_for() takes the class of the signal, not {kind!r}.")
        if key is not None and kind not in self._settings.wakers:
            raise WiringError(
                f"wait_for(key=) needs to know where {kind.__name__} has its key. Add "
                f'.wake_on({kind.__name__}, key="field") where you build the host.'
            )
        limit = None if timeout is None else seconds(timeout, "timeout")
        topic = None if key is None else topic_of(kind, key)
        name, execution = self._claim(name), self._execution
        return execution.call(name, "wait", waits.SignalWait(execution, name, kind, limit, topic))

    def approval(
        self, name: str, *, timeout: Duration, approvers: Iterable[str] = (), need: int = 1
    ) -> Later[Approval]:
        """Open an approval that `need` of the `approvers` must give within `timeout`."""
        people = list(dict.fromkeys(identifiers(approvers, "An approver"))) or [""]
        if type(need) is not int or not 1 <= need <= len(people):
            raise ValueError(f"need must be from 1 to the number of approvers=, not {need!r}.")
        limit = seconds(timeout, "timeout", positive=True)
        signer = self._settings.signer
        signer.require_secret()
        name, execution = self._claim(name), self._execution

        async def begin(call: Call) -> Approval:
            if call.begun is None and not execution.recalling:
                await execution.checkpoint(partial(open_poll, name, call, people, need, limit))
            assert call.last_begun is not None
            return Approval(execution, name, call.last_begun, signer)

        return execution.call(name, "approval", begin, opens=True)

    def child(
        self, name: str, command: Command[T], *, deadline: Duration | None = None
    ) -> Later[T]:
        """Run another workflow as a child, and give its result. Raises `ChildFailedError`."""
        name, fan_out = self._fan_out(name, 1, None, 0, deadline)

        async def only(call: Call) -> T:
            result: T = (await fan_out.over([command], False, call)).results[0]
            return result

        return self._execution.call(name, "fan-out", only)

    def map(
        self,
        name: str,
        commands: Iterable[Command[T]] | AsyncIterable[Command[T]],
        *,
        concurrency: int = 100,
        need: Literal["all", "any"] | int = "all",
        tolerate: float = 0,
        deadline: Duration | None = None,
    ) -> Later[Outcomes[int, T]]:
        """Run a child for each command, until `need` of them have succeeded.

        With "all", the share `tolerate` may fail. Raises `ChildFailedError` once the need cannot
        be met. Either way, the children that are left are cancelled.
        """
        count: Any = {"all": None, "any": 1}.get(need, need)  # type: ignore[arg-type]
        if count is not None and (type(count) is not int or count < 1):
            raise ValueError(f'need must be "all", "any" or an int of 1 or more, not {need!r}.')
        if count is not None and tolerate:
            raise ValueError('tolerate= goes with need="all". Keep one of the two.')
        name, fan_out = self._fan_out(name, concurrency, count, tolerate, deadline)
        return self._execution.call(name, "fan-out", partial(fan_out.over, commands, True))

    def graph(
        self,
        name: str,
        children: Mapping[str, Command[Any] | After],
        *,
        concurrency: int = 100,
        tolerate: float = 0,
        deadline: Duration | None = None,
    ) -> Later[Outcomes[str, Any]]:
        """Run children that depend on each other. Those behind a failed one are skipped."""
        nodes = {identifier(label, "A child's name"): node for label, node in children.items()}
        check_graph(nodes)
        name, fan_out = self._fan_out(name, concurrency, None, tolerate, deadline)
        return self._execution.call(name, "fan-out", partial(fan_out.graph, nodes))

    def _fan_out(
        self, name: str, cap: int, need: int | None, tolerate: float, deadline: Duration | None
    ) -> tuple[str, FanOut]:
        at_least_one(cap, "concurrency")
        if not is_amount(tolerate) or tolerate > 1:
            raise ValueError(f"tolerate must be a share from 0 to 1, not {tolerate!r}.")
        limit = None if deadline is None else seconds(deadline, "deadline", positive=True)
        plan = Group(self._claim(name), cap, need, tolerate, deadline=limit)
        return plan.name, FanOut(self._execution, self._envelope, plan)

    def spend(self, **amounts: float) -> Later[None]:
        """Count usage, such as `tokens=1200`, against the budgets of this run and its ancestors."""
        for unit, amount in amounts.items():
            if not is_amount(amount):
                raise ValueError(f"{unit} must be a finite number, zero or more, not {amount!r}.")
        return self._report("spend", lambda change: transitions.spend(change, amounts))

    def progress(self, frame: object) -> Later[None]:
        """Append a frame for `run.progress()` to give."""
        value = values.encode(self._execution.storage.packer, frame, type(frame))

        def append(change: Change) -> None:
            change.log[frame_name(change.state.frames)] = Entry("frame", "", change.now, {}, value)
            change.state.frames += 1

        return self._report("progress", append)

    def _report(self, what: str, edit: Edit) -> Later[None]:
        """Between steps it happens once. Inside a step, it happens at each try."""

        async def defer(attempt: StepAttempt) -> None:
            attempt.edits.append(edit)

        attempt = current_step.get()
        if attempt is None:
            once: Later[None] = self._unnamed(what, defer, type(None))
            return once
        return defer(attempt) if attempt.in_transaction else self._execution.checkpoint(edit)

    def _unnamed(self, what: str, work: Callable[[StepAttempt], Awaitable[T]], kind: Any) -> Any:
        """A step for something that the workflow does between its own steps."""
        execution, names = self._execution, self._execution.names
        step = Step(execution, self._envelope, names.invent(what), work, kind)
        # A replay need not come to what a cancellation led to, or get as far in a branch.
        checked = names.branch() is names.root and not execution.is_unwinding()
        if checked and (failure := execution.failure_just_before()):
            step.details["after"] = failure
            step.name = execution.journal.stored_as(step.name, what, failure)
        skipped = execution.journal.reach(step.name, what)
        if checked:
            step.details["unnamed"] = what
            # A branch that fails may cut the workflow's own task short sooner than it did at first.
            if skipped and not (execution.recalling or execution.branched):
                execution.interrupt(_moved(self.id, skipped, step.name))
        return step()

    def _claim(self, name: str) -> str:
        execution = self._execution
        if "#" in (name := identifier(name, "A step's name")):
            raise ValueError(f"A step's name cannot hold #, which numbers repeats: {name!r}.")
        if current_step.get() is not None:
            raise WiringError(
                f"{name!r} was called from inside a step, which a replay would skip. Call the "
                "flow from the workflow, or from a plain function that it awaits."
            )
        try:
            return execution.names.claim(name)
        except ReplayError as error:
            execution.interrupt(error)
            return execution.names.invent(name)  # The call raises once it is awaited.


def _moved(id: str, stored: str, new: str) -> ReplayError:
    return ReplayError(
        f"Run {id!r} has stored {stored!r}, but the code skips that and comes to {new!r}, which "
        "may repeat it. Each is named after the call before it, so put that call back and retry "
        "the run. What is sent from inside a step is not checked, and goes by the step's name."
    )
