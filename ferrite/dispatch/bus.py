"""The bus: the calls that applications make."""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any, TypeVar, Unpack, overload
from uuid import UUID

from ferrite.contracts.clock import Duration, seconds
from ferrite.contracts.envelope import Envelope, blank, enclose
from ferrite.contracts.errors import HostStateError, WiringError
from ferrite.contracts.messages import Command, Event, Query, StreamQuery, require_kind
from ferrite.contracts.options import NO_OPTIONS, Options, SendOptions, identifier
from ferrite.contracts.runs import Run, Runs, StartOptions
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.dispatcher import Dispatcher, inside_handler
from ferrite.dispatch.scope import Scope, current

R = TypeVar("R")
#: Writes to the store: through the scope of an attempt if it is given one, or else at once.
Staged = Callable[[Scope | None], Awaitable[str]]


class Bus:
    """Sends messages. Use `host.bus` from outside, and a `Bus` parameter inside a handler."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        #: Filled as types are first invoked, and emptied to make every call check the host's state.
        self._shortcuts: dict[type, Endpoint] = {}
        # Each running `invoke` or `stream` holds this, so that the interpreter counts them for a
        # stopping host. A counter of our own would take an eighth of the time of an `invoke`.
        self._ticket = object()

    async def invoke(
        self,
        message: Command[R] | Query[R],
        headers: Mapping[str, str] | None = None,
        correlation_id: str | UUID | None = None,
        transaction: object = None,
    ) -> R:
        """Run the message's one handler in this task, and return its reply."""
        # Every local and every lookup here shows in the time of a call. That is also why the
        # options are not keyword-only: such defaults cost a dict lookup each.
        ticket = self._ticket
        try:
            reply: R
            try:
                shortcut = self._shortcuts[type(message)]
            except KeyError:
                shortcut = None
            if shortcut is None or not (
                headers is None and correlation_id is None and transaction is None
            ):
                require_kind(message, "invoke()", Command, Query)
                reply = await self._invoke(message, _lineage(headers, correlation_id), transaction)
                return reply
            call: Any = shortcut.direct
            if call is not None:
                reply = await call(message)
                if type(reply) is not shortcut.usual and type(reply) not in shortcut.plain:
                    reply = await self._dispatcher.cascade(shortcut, message, reply)
                return reply
            call = shortcut.chain
            envelope = blank(Envelope)
            envelope.message = message
            try:
                reply = await call(envelope)
            except BaseException as error:
                if envelope._scope is not None:
                    await envelope._scope.abort(error)
                raise
            if envelope._scope is not None:
                await self._dispatcher.finish(envelope._scope)
            return reply
        finally:
            del ticket  # A traceback may keep this frame.

    async def publish(
        self, event: Event, *, transaction: object = None, **options: Unpack[SendOptions]
    ) -> None:
        """Give the event to each subscriber, in the background."""
        require_kind(event, "publish()", Event)
        await self._emit(event, Options.parse(options) if options else NO_OPTIONS, transaction)

    async def send(
        self, command: Command[Any], *, transaction: object = None, **options: Unpack[SendOptions]
    ) -> str:
        """Give the command to its handler, in the background, and return the message's id."""
        require_kind(command, "send()", Command)
        parsed = Options.parse(options) if options else NO_OPTIONS
        return (await self._emit(command, parsed, transaction)).id

    def stream(
        self,
        query: StreamQuery[R],
        *,
        headers: Mapping[str, str] | None = None,
        correlation_id: str | UUID | None = None,
    ) -> AsyncGenerator[R, None]:
        """Iterate the query's handler. Its providers live until the iteration ends or is closed."""
        require_kind(query, "stream()", StreamQuery)
        self._dispatcher.require_running()
        endpoint = self._dispatcher.registry.only(type(query))
        return self._stream(endpoint, query, _lineage(headers, correlation_id))

    async def start(
        self, command: Command[R], *, transaction: object = None, **options: Unpack[StartOptions]
    ) -> Run[R]:
        """Start the command's workflow in the background. The same `id` gives the same run."""
        return await self._runs()._start(self, command, options, transaction)

    @overload
    def run(self, id: str | int | UUID, command_type: type[Command[R]]) -> Run[R]: ...
    @overload
    def run(self, id: str | int | UUID) -> Run[Any]: ...
    def run(self, id: str | int | UUID, command_type: type | None = None) -> Run[Any]:
        """A handle on a workflow's run. The class of its command gives the result a type."""
        return self._runs()._handle(self, identifier(id, "id"), command_type)

    @property
    def _busy(self) -> bool:
        return sys.getrefcount(self._ticket) > 2  # The attribute, and this call's argument.

    def _runs(self) -> Runs:
        if self._dispatcher.runs is None:
            raise WiringError("Workflows need a store. Add .message_store(...) to the builder.")
        return self._dispatcher.runs

    async def _staged(self, what: str, work: Staged, transaction: object) -> str:
        self._dispatcher.require_running()
        return await work(None)

    async def wait_until_settled(self, timeout: Duration | None = 60) -> None:
        """Return once all background work, with its cascades and retries, is done or parked."""
        dispatcher = self._dispatcher
        if inside_handler():
            raise HostStateError(
                "wait_until_settled() inside a handler would wait for that handler. Call it from "
                "outside; to run a command now, use `await bus.invoke(command)`."
            )
        dispatcher.require_running()
        local = dispatcher.local
        local.scheduler.start_ready()
        if not local.active and dispatcher.outbox is None:
            return
        await asyncio.sleep(0)  # Quick work ends in this turn, and saves setting up the timeout.
        if not local.active and dispatcher.outbox is None:
            return
        limit = None if timeout is None else seconds(timeout, "timeout")
        stored: Counter[str] = Counter()
        try:
            async with asyncio.timeout(limit) as deadline:
                pause = 0.001
                while True:
                    await local.wait_until_idle()
                    if dispatcher.outbox is None:
                        return
                    releases = dispatcher.releases
                    stored = await dispatcher.outbox.pending()
                    if not stored and not local.active and releases == dispatcher.releases:
                        return
                    await asyncio.sleep(pause)
                    pause = min(pause * 1.5, 0.02)
        except TimeoutError:
            if not deadline.expired():
                raise
            pending = (local.pending() + stored).most_common(10)
            listed = "; ".join(f"{count} x {what}" for what, count in pending)
            raise TimeoutError(
                f"Not settled after {limit:g} s. Pending: {listed or 'an answer from the store'}."
            ) from None

    async def _invoke(self, message: Any, options: Options, transaction: object) -> Any:
        dispatcher = self._dispatcher
        dispatcher.require_running()
        envelope = enclose(message, options)
        if remote := dispatcher.remotes.get(type(message)):
            if transaction is not None:
                raise WiringError(
                    f"{type(message).__name__} is handled by another application, which cannot "
                    "join your transaction. Use bus.send(..., transaction=), or leave it out."
                )
            return await remote(envelope)
        endpoint = dispatcher.registry.only(type(message))
        # A store's conflicts, like retry rules, need the loop in `Dispatcher.invoke`.
        once = not endpoint.handler.retry and (endpoint.direct or dispatcher.outbox is None)
        if once and dispatcher.allows_shortcuts and dispatcher.state == "running":
            self._shortcuts[type(message)] = endpoint
        return await dispatcher.invoke(endpoint, envelope, transaction)

    async def _emit(self, message: Any, options: Options, transaction: object) -> Envelope:
        envelope = enclose(message, options)
        await self._dispatcher.emit(envelope, transaction)
        return envelope

    async def _stream(
        self, endpoint: Endpoint, query: Any, options: Options
    ) -> AsyncGenerator[Any, None]:
        envelope = enclose(query, options)
        ticket = self._ticket
        try:
            async with AsyncExitStack() as stack:
                consumer = current.get()
                async for item in await opened(endpoint, envelope, stack):
                    # The consumer runs in this same context, but is not inside the handler.
                    handler = current.get()
                    current.set(consumer)
                    yield item
                    consumer = current.get()
                    current.set(handler)
        except BaseException as error:
            if envelope._scope is not None:
                await envelope._scope.abort(error)
            raise
        else:
            if envelope._scope is not None:
                await self._dispatcher.finish(envelope._scope)
        finally:
            del ticket


async def opened(endpoint: Endpoint, envelope: Envelope, stack: AsyncExitStack) -> Any:
    """A stream handler's items. Middleware may have swapped them for any async iterable."""
    items = await endpoint.chain(envelope)
    if hasattr(items, "aclose"):
        stack.push_async_callback(items.aclose)
    return items


def _lineage(headers: Mapping[str, str] | None, correlation_id: str | UUID | None) -> Options:
    if headers is None and correlation_id is None:
        return NO_OPTIONS
    return Options.parse({"headers": headers, "correlation_id": correlation_id})
