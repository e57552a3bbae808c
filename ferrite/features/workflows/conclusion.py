"""The end of a pass that did not complete its run: parked, retried, undone or failed."""

from typing import Any

from ferrite.contracts.dead_letters import Failure
from ferrite.contracts.errors import ConflictError, EncodingError
from ferrite.contracts.store import ADVANCE, BLAMELESS, Claim
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.outcomes import Dead, Ended, Outcome, PutOff, Retrying, after_failure
from ferrite.durability.jobs import Consumer, StoredJob
from ferrite.features.workflows import transitions
from ferrite.features.workflows.errors import ReplayError
from ferrite.features.workflows.execution import Execution, Suspended
from ferrite.features.workflows.raised import Raised
from ferrite.features.workflows.state import Change, Ending, Wait

# A parked delivery needs a due time. One that reaches it is only parked again.
_FOREVER = 10 * 365 * 86400.0


class Conclusion:
    """Settles a pass that did not complete its run, in one commit with the run's new state."""

    def __init__(self, execution: Execution, claim: Claim, consumer: Consumer) -> None:
        self._execution = execution
        self._claim = claim
        self._consumer = consumer
        self._settlement = execution.completion
        self._error: BaseException | None = None

    async def store(self, outcome: PutOff | Retrying | Dead) -> Outcome:
        execution, claim, consumer = self._execution, self._claim, self._consumer
        if isinstance(outcome, PutOff) and not isinstance(outcome, Suspended):
            return outcome
        if not isinstance(outcome, PutOff) and isinstance(outcome.error, BLAMELESS):
            return outcome

        def edit(change: Change) -> Settlement:
            if isinstance(outcome, Suspended):
                self._settlement = self._after_suspension(change)
            else:
                self._settlement = self._after_failure(change, outcome)
            return self._settlement

        try:
            await execution.commit(edit)
        except ConflictError as error:
            return after_failure((), error, 1)
        worker, action = execution.storage.worker, self._settlement.action
        if not isinstance(outcome, PutOff):
            consumer.failed += 1
        if action in ("retry", "dead", "dead_free"):
            assert self._error is not None
            told = outcome if isinstance(outcome, Retrying) else Dead(self._error)
            consumer.report(claim, told)
            if isinstance(told, Dead):
                execution.storage.on_dead(StoredJob(worker, consumer, claim), self._error)
        if action != "done":
            worker.offer((ADVANCE,) if self._settlement.due_at else (claim.address,))
        return Ended.COMMITTED

    def _again(self) -> Settlement:
        return self._execution.completion._replace(action="put_off")

    def _after_suspension(self, change: Change) -> Settlement:
        execution, state = self._execution, change.state
        waits = [waiter.wait for waiter in execution.waiters]
        if state.ending is not None:
            if not state.groups and not execution.journal.to_undo:
                return self._end(change)
            if state.groups:
                waits = [Wait("children", group.name) for group in state.groups.values()]
            elif execution.state.ending is None or not waits:
                return self._again()
        elif any(waiter.ready() for waiter in execution.waiters):
            return self._again()  # What it waits for came while it was being suspended.
        else:
            change.status = "waiting"
            state.suspensions += 1
        state.waits = sorted(waits, key=lambda wait: wait.name)
        times = [wait.until for wait in waits] + [None if state.ending else state.deadline]
        due = min((each for each in times if each is not None), default=change.now + _FOREVER)
        return execution.completion._replace(action="park", due_at=due)

    def _after_failure(self, change: Change, outcome: Retrying | Dead) -> Settlement:
        execution, state, raised = self._execution, change.state, Raised.of(outcome.error)
        self._error = outcome.error
        if state.ending is not None and execution.state.ending is None:
            return self._again()  # It was cancelled meanwhile.
        if isinstance(outcome, Retrying):
            due = change.now + outcome.delay
            due = min(due, state.deadline or due) if state.ending is None else due
            change.record("attempt failed", error=str(raised), retry_at=due)
            return self._failed("retry", raised.failure, due if outcome.delay else None)
        undecodable = isinstance(outcome.error, EncodingError) and not execution.began
        if state.ending is not None or isinstance(outcome.error, ReplayError) or undecodable:
            state.halted = raised
            transitions.finish(change, "failed")
            return self._dead(raised.failure)
        transitions.begin_undoing(change, Ending("failed", str(raised), raised))
        return self._again() if state.groups or execution.journal.to_undo else self._end(change)

    def _end(self, change: Change) -> Settlement:
        ending = change.state.ending
        assert ending is not None
        transitions.finish(change, ending.status)
        # A child's failure is its parent's to deal with.
        if ending.error is None or change.state.parent is not None:
            return self._execution.completion
        self._error = self._error or ending.error.revive()
        return self._dead(ending.error.failure)

    def _dead(self, failure: Failure) -> Settlement:
        holds = self._consumer.lane.queue.dead_letters_hold_keys
        return self._failed("dead" if holds else "dead_free", failure, None)

    def _failed(self, action: Any, failure: Failure, due: float | None) -> Settlement:
        return self._execution.completion._replace(action=action, failure=failure, due_at=due)
