"""The bus that a handler, its middleware and its providers share during one attempt."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext
from typing import Any

from ferrite.contracts.envelope import Envelope, enclose, for_attempt
from ferrite.contracts.errors import HostStateError
from ferrite.contracts.options import Options
from ferrite.dispatch.bus import Bus, Staged, opened
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.retry import next_delay
from ferrite.dispatch.scope import Scope, current, scope_of
from ferrite.dispatch.shield import uninterrupted


def bus_for(dispatcher: Dispatcher, envelope: Envelope) -> Bus:
    scope = scope_of(envelope)
    scope.enter()
    # Middleware may have replaced the envelope, and what is sent inherits from the replacement.
    scope.envelope = envelope
    root = scope.root
    if root.bus is None:
        root.bus = AttemptBus(dispatcher, root)
    bus: Bus = root.bus
    return bus


class AttemptBus(Bus):
    """Holds back what is published or sent, and runs what is invoked inside the attempt."""

    def __init__(self, dispatcher: Dispatcher, root: Scope) -> None:
        super().__init__(dispatcher)
        self._root = root

    def _caller(self) -> Scope:
        """The innermost call of this attempt that the running code belongs to."""
        scope = current.get()
        while scope is not None and scope.root is not self._root:
            scope = scope.outer
        # A task may outlive the nested call that started it. It then belongs to that one's caller.
        while scope is not None and scope is not self._root and not scope.open and scope.succeeded:
            scope = scope.parent
        return scope or self._root

    async def _is_late(self, caller: Scope) -> bool:
        """Whether the attempt has ended in success. A failed call's messages must never leave."""
        root = self._root
        if root.reached_commit and root.open and not root.succeeded:
            root.decided = root.decided or asyncio.Event()
            await root.decided.wait()
        if caller.open and root.open and not root.reached_commit:
            return False
        if root.succeeded and (caller is root or caller.succeeded):
            return True
        raise HostStateError(
            "This Bus belongs to an attempt that has ended, so the message was not sent. Await "
            "the task inside the handler, or use host.bus for work that outlives it."
        )

    async def _emit(self, message: Any, options: Options, transaction: object) -> Envelope:
        _refuse_transaction(transaction)
        envelope = enclose(message, options, self._caller().envelope)
        await self._dispatcher.check(envelope)
        if await self._is_late(caller := self._caller()):
            await self._dispatcher.emit(envelope, None)
        else:
            caller.held.append(envelope)
        return envelope

    async def _staged(self, what: str, work: Staged, transaction: object) -> str:
        _refuse_transaction(transaction)
        if await self._is_late(caller := self._caller()):
            return await super()._staged(what, work, None)
        result = await work(caller)
        if not caller.open or self._root.reached_commit:
            raise HostStateError(f"The attempt ended during {what}(). Await it inside the handler.")
        return result

    async def _invoke(self, message: Any, options: Options, transaction: object) -> Any:
        _refuse_transaction(transaction)
        dispatcher, caller = self._dispatcher, self._caller()
        envelope = enclose(message, options, caller.envelope)
        late = await self._is_late(caller)
        if remote := dispatcher.remotes.get(type(message)):
            return await remote(envelope)
        endpoint = dispatcher.registry.only(type(message))
        if late:
            dispatcher.require_running()
            return await dispatcher.invoke(endpoint, envelope, None)
        while True:
            try:
                # One connection cannot interleave savepoints, so such calls take turns.
                shares = (
                    endpoint.transactional
                    or self._root.transaction is not None
                    or (endpoint.nests and dispatcher.outbox is not None)
                )
                async with (
                    caller.lock("transaction") if shares else nullcontext(),
                    self._nested(caller, envelope, has_turn=shares) as scope,
                    scope.undoable(),
                ):
                    return await dispatcher.call_nested(endpoint, envelope)
            except Exception as error:
                delay = next_delay(endpoint.handler.retry, error, envelope.attempt)
                if delay is None:
                    raise
            await dispatcher.sleep(delay)
            envelope = for_attempt(envelope, envelope.attempt + 1)

    async def _stream(
        self, endpoint: Endpoint, query: Any, options: Options
    ) -> AsyncGenerator[Any, None]:
        caller = self._caller()
        if await self._is_late(caller):
            async with aclosing(super()._stream(endpoint, query, options)) as late:
                async for item in late:
                    yield item
            return
        envelope = enclose(query, options, caller.envelope)
        async with self._nested(caller, envelope) as scope, AsyncExitStack() as stack:
            async for item in await opened(endpoint, envelope, stack):
                # The consumer runs in this same context, and its messages are its own.
                current.set(scope.outer)
                yield item
                current.set(scope)

    @asynccontextmanager
    async def _nested(
        self, caller: Scope, envelope: Envelope, has_turn: bool = True
    ) -> AsyncIterator[Scope]:
        """A scope whose messages and writes become the caller's if the block succeeds."""
        scope = envelope._scope = Scope(envelope, caller)
        scope.has_turn = has_turn
        self._root.has_nested = True
        scope.enter()
        try:
            try:
                yield scope
            except BaseException as error:
                if scope.cleanups:
                    await uninterrupted(scope.clean_up(error))
                raise
            if scope.cleanups:
                await uninterrupted(scope.clean_up(None))
            scope.succeeded = True
        finally:
            scope.close()
        heir = self._caller()
        if not heir.open or self._root.reached_commit:
            raise HostStateError(
                "The attempt ended while a call on its Bus was still running, so that call's "
                "messages were not sent. Await the call inside the handler."
            )
        heir.held += scope.held
        heir.writes += scope.writes


def _refuse_transaction(transaction: object) -> None:
    if transaction is not None:
        raise TypeError(
            "transaction= is for calls from outside a handler. An injected Bus already uses the "
            "attempt's transaction: leave it out."
        )
