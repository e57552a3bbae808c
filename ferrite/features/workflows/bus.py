"""The bus of a workflow, on which nothing is sent twice however often the run is replayed."""

from collections.abc import Awaitable, Callable
from typing import Any

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.messages import reply_type
from ferrite.contracts.options import Options
from ferrite.dispatch.attempt_bus import AttemptBus
from ferrite.dispatch.bus import Bus, Staged
from ferrite.dispatch.scope import Scope
from ferrite.features.workflows.flow import Flow
from ferrite.features.workflows.steps import StepAttempt, current_step
from ferrite.features.workflows.values import signal_names


class FlowBus(AttemptBus):
    """A call inside a step is part of that step, and one between steps is a step of its own.

    Middleware that runs before or after the workflow has an ordinary attempt's bus.
    """

    def __init__(self, flow: Flow, root: Scope) -> None:
        super().__init__(flow._execution.storage.dispatcher, root)
        self._flow = flow

    def _is_ordinary(self) -> bool:
        return not self._flow._execution.inside and current_step.get() is None

    async def _in_step(self, what: str, kind: Any, call: Callable[[Bus], Awaitable[Any]]) -> Any:
        def work(attempt: StepAttempt) -> Awaitable[Any]:
            attempt.scope.enter()
            return call(attempt.bus)

        attempt = current_step.get()
        return await (work(attempt) if attempt else self._flow._unnamed(what, work, kind))

    async def _emit(self, message: Any, options: Options, transaction: object) -> Envelope:
        if self._is_ordinary():
            return await super()._emit(message, options, transaction)

        async def emit(bus: Bus) -> str:
            return (await bus._emit(message, options, transaction)).id

        return Envelope(message, id=await self._in_step(_label(message), str, emit))

    async def _invoke(self, message: Any, options: Options, transaction: object) -> Any:
        if self._is_ordinary():
            return await super()._invoke(message, options, transaction)
        return await self._in_step(
            _label(message),
            reply_type(type(message)),
            lambda bus: bus._invoke(message, options, transaction),
        )

    async def _staged(self, what: str, work: Staged, transaction: object) -> str:
        if self._is_ordinary():
            return await super()._staged(what, work, transaction)
        result: str = await self._in_step(
            what, str, lambda bus: bus._staged(what, work, transaction)
        )
        return result


def _label(message: object) -> str:
    # The oldest name, so that renaming a message does not send it again.
    return signal_names(type(message))[-1]
