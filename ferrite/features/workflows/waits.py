"""Sleeping, and waiting for signals."""

from collections.abc import Callable
from typing import Any

from ferrite.contracts.errors import EncodingError
from ferrite.features.workflows import values
from ferrite.features.workflows.errors import WaitTimeoutError
from ferrite.features.workflows.execution import Execution
from ferrite.features.workflows.journal import Call
from ferrite.features.workflows.notes import note
from ferrite.features.workflows.state import Change, Entry, Wait
from ferrite.features.workflows.steps import stored_value


async def sleep(execution: Execution, name: str, end: Callable[[float], float], call: Call) -> None:
    if call.begun is None:
        await execution.checkpoint(lambda c: c.record("sleep", name, until=end(c.now)))
    if call.ended is None:
        assert call.begun is not None
        await execution.block(Wait("sleep", name, call.begun.details["until"]))
        await execution.checkpoint(lambda change: change.record("woke", name))


class SignalWait:
    def __init__(
        self, execution: Execution, name: str, kind: type, timeout: float | None, topic: str | None
    ) -> None:
        self._execution = execution
        self._name = name
        self._kind = kind
        self._signals = values.signal_names(kind)
        self._timeout = timeout
        self._topic = topic

    async def __call__(self, call: Call) -> Any:
        execution = self._execution
        if call.ended is None and (call.begun is None or self._topic is not None):
            await execution.checkpoint(lambda change: self._begin(change, call))
        while call.ended is None:
            assert call.begun is not None
            until = call.begun.details["until"]
            await execution.block(Wait("signal", self._name, until, self._signals), self._oldest)
            await execution.checkpoint(lambda change: self._end(change, call))
        if call.ended.kind == "timed out":
            error = WaitTimeoutError(f"No {self._kind.__name__} came in time for {self._name!r}.")
            execution.fail(self._name, error, final=True)
        return stored_value(execution, call.ended, self._kind)

    def _begin(self, change: Change, call: Call) -> None:
        state = change.state
        if call.begun is None:
            until = None if self._timeout is None else change.now + self._timeout
            secrecy = values.secrecy(self._kind)
            change.record("wait", self._name, signal=self._signals[0], until=until, **secrecy)
        if self._topic is not None and self._topic not in state.topics:
            state.topics.append(self._topic)
            who: dict[str, Any] = {
                "run": change.id,
                "nonce": state.nonce,
                "version": change.version,
            }
            change.writes.append(note("listen", self._topic, since=state.created_at, **who))

    def _oldest(self) -> Entry | None:
        """The first signal that this wait could take: one sent to the run, or to its topic."""
        mail, topics = self._execution.journal.mail, {None, self._topic}
        boxes = (mail.get((signal, topic)) for signal in self._signals for topic in topics)
        firsts = (next(iter(box.values())) for box in boxes if box)
        return min(firsts, key=lambda entry: entry.details["number"], default=None)

    def _end(self, change: Change, call: Call) -> None:
        # Chosen inside the commit, so that no two waits take one signal, and none times out
        # unaware of one that came in time.
        assert call.begun is not None
        until, signal = call.begun.details["until"], self._oldest()
        if signal is not None and (until is None or signal.at <= until):
            which: dict[str, Any] = {key: signal.details.get(key) for key in ("number", "topic")}
            if error := self._refusal(signal):
                change.record("refused", self._name, signal=signal.name, error=error, **which)
            else:
                change.record("received", self._name, signal.value, signal=signal.name, **which)
        elif until is not None and until <= max(change.now, signal.at if signal else 0):
            change.record("timed out", self._name)

    def _refusal(self, signal: Entry) -> str | None:
        """JSON from a host that lacked its class is checked here, and must not stop the run."""
        if signal.details.get("unchecked"):
            try:
                values.decode(self._execution.storage.packer, signal.value, self._kind)
            except EncodingError as error:
                return str(error)
        return None
