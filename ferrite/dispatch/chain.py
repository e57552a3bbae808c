"""One call chain per handler and message type, holding only what that handler asked for."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from types import NoneType
from typing import Any

from anyio import CapacityLimiter, to_thread

from ferrite.contracts.envelope import Envelope, Next
from ferrite.contracts.errors import HandlerTimeoutError
from ferrite.dispatch.injection import (
    Argument,
    Fixed,
    Style,
    bind,
    can_nest,
    is_transactional,
    resolve,
)
from ferrite.dispatch.lanes import Lane
from ferrite.dispatch.results import ResultShape
from ferrite.dispatch.retry import Retry
from ferrite.dispatch.scope import scope_of
from ferrite.dispatch.shield import anyio_shield, uninterrupted

#: Inside a handler that has a `timeout=`, what enforces it.
time_limit: ContextVar[asyncio.Timeout | None] = ContextVar("ferrite.time_limit", default=None)


@dataclass(frozen=True, eq=False)
class Handler:
    """A registered handler, with its parameters resolved."""

    fn: Callable[..., Any]
    style: Style
    name: str
    aliases: tuple[str, ...]
    #: Its name, file and line.
    where: str
    #: The message types that it takes, each with what its results mean for that type.
    takes: dict[type, ResultShape]
    #: The message types that its return annotation publishes or sends.
    emits: tuple[type, ...]
    arguments: Sequence[Argument]
    retry: tuple[Retry, ...]
    timeout: float | None
    lane: Lane


@dataclass(frozen=True, eq=False)
class Middleware:
    fn: Callable[..., Any]
    name: str
    #: The name of its second parameter.
    next_name: str
    arguments: Sequence[Argument]
    applies: Callable[[type, Handler], bool]


class Endpoint:
    """A handler made ready for one message type."""

    def __init__(self, handler: Handler, message_type: type, every: Sequence[Middleware]) -> None:
        self.handler = handler
        self.message_type = message_type
        self.name = handler.name
        self.lane = handler.lane
        self.shape = next(s for t, s in handler.takes.items() if issubclass(message_type, t))
        self.plain = self.shape.plain
        #: The likeliest of those, since `is` takes half the time of `in`.
        self.usual = next(iter(self.plain - {NoneType}), NoneType)
        self.middleware = [each for each in every if each.applies(message_type, handler)]
        self.transactional = is_transactional(handler.arguments) or any(
            is_transactional(each.arguments) for each in self.middleware
        )
        self.nests = can_nest(handler.arguments) or any(
            can_nest(each.arguments) for each in self.middleware
        )
        bound = bind(_awaitable(handler), handler.arguments)
        #: The whole chain as a function of the message, where it needs no envelope.
        self.direct: Callable[[Any], Awaitable[Any]] | None = None if self.middleware else bound
        #: The whole chain. It gives the reply, and leaves the cascades in the envelope's scope.
        self.chain: Next = self._innermost(bound)
        for each in reversed(self.middleware):
            self.chain = _layer(each, self.chain)

    def collect(self, result: Any, envelope: Envelope) -> Any:
        """Put a result's cascades in the scope, and give its reply."""
        reply, following = self.shape.split(result, envelope)
        if following:
            scope_of(envelope).held += following
        return reply

    def _innermost(self, bound: Callable[[Any], Awaitable[Any]] | None) -> Next:
        fn, arguments = _awaitable(self.handler), self.handler.arguments
        plain, collect = self.plain, self.collect

        async def call_bound(envelope: Envelope) -> Any:
            result = await bound(envelope.message)  # type: ignore[misc]
            return result if type(result) in plain else collect(result, envelope)

        async def call(envelope: Envelope) -> Any:
            args, kwargs = await resolve(arguments, envelope)
            result = await fn(envelope.message, *args, **kwargs)
            return result if type(result) in plain else collect(result, envelope)

        async def call_undoably(envelope: Envelope) -> Any:
            # Middleware may catch the handler's error and reply in its place, or call it again.
            # What the failed call did must not commit along with that.
            async with scope_of(envelope).undoable():
                return await call(envelope)

        if bound is not None:
            return call_bound
        return call_undoably if self.middleware else call


def _layer(middleware: Middleware, inner: Next) -> Next:
    fn, arguments = middleware.fn, middleware.arguments
    bound = bind(fn, [Argument(middleware.next_name, Fixed(inner), positional=True), *arguments])
    if bound is not None:
        return bound

    async def layer(envelope: Envelope) -> Any:
        args, kwargs = await resolve(arguments, envelope)
        return await fn(envelope, inner, *args, **kwargs)

    return layer


def _awaitable(handler: Handler) -> Callable[..., Awaitable[Any]]:
    """The handler as an async function, with its timeout."""
    fn, timeout = handler.fn, handler.timeout

    # Its own threads: anyio's shared 40 would let one slow handler hold up all the others.
    threads = CapacityLimiter(handler.lane.concurrency) if handler.style == "sync" else None

    async def shielded(call: Callable[[], Any]) -> Any:
        with anyio_shield():
            return await to_thread.run_sync(call, limiter=threads)

    async def in_thread(*args: Any, **kwargs: Any) -> Any:
        # A thread cannot be interrupted, and its providers must outlive it.
        result = await uninterrupted(shielded(partial(fn, *args, **kwargs)))
        return await result if inspect.iscoroutine(result) else result

    async def opened(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    async def timed(*args: Any, **kwargs: Any) -> Any:
        token = time_limit.set(deadline := asyncio.timeout(timeout))
        try:
            async with deadline:
                return await fn(*args, **kwargs)
        except TimeoutError as error:
            if not deadline.expired():
                raise
            raise HandlerTimeoutError(f"{handler.where} timed out after {timeout:g} s.") from error
        finally:
            time_limit.reset(token)

    call = {"sync": in_thread, "async generator": opened}.get(handler.style)
    if call is None and timeout is None:
        return fn
    # Marks the wrapper's own parameters as not being the handler's.
    wrapper: Any = call or timed
    wrapper.__wrapped__ = fn
    return wrapper  # type: ignore[no-any-return]
