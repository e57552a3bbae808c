"""Supplying a function's parameters: bound once where they are fixed, else made per attempt."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from types import CoroutineType, FunctionType, MethodType
from typing import Any, Literal, NoReturn

from anyio import CancelScope

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.errors import HostStateError
from ferrite.dispatch.scope import Scope, scope_of
from ferrite.dispatch.shield import anyio_shield

Style = Literal["sync", "async", "generator", "async generator"]

_async_manager_of: Callable[[Any], Any] = asynccontextmanager(lambda generator: generator)
_manager_of: Callable[[Any], Any] = contextmanager(lambda generator: generator)


@dataclass(frozen=True)
class Fixed:
    """A singleton."""

    value: Any


@dataclass(frozen=True)
class FromEnvelope:
    read: Callable[[Envelope], Any]
    #: Whether the value can invoke other handlers inside the attempt.
    nests: bool = False


@dataclass(frozen=True, eq=False)
class Provider:
    """A value that is made at most once per attempt."""

    fn: Callable[..., Any]
    style: Style
    arguments: Sequence["Argument"] = ()
    #: Whether making it opens the store's transaction.
    transactional: bool = False
    #: False where the value belongs to one message, so that a nested `invoke` gets its own.
    shared: bool = True

    async def get(self, envelope: Envelope) -> Any:
        scope = scope_of(envelope)
        owner = scope.root if self.shared else scope
        if self in owner.values:
            return owner.values[self]
        if not owner.has_nested:
            return await self._make(envelope, owner)
        async with owner.lock(self):
            return owner.values[self] if self in owner.values else await self._make(envelope, owner)

    async def _make(self, envelope: Envelope, owner: Scope) -> Any:
        args, kwargs = await resolve(self.arguments, envelope)
        if not owner.open:
            await _too_late(owner)
        value = self.fn(*args, **kwargs)
        if self.style == "async" or type(value) is CoroutineType:
            value = await value
        elif self.style != "sync":
            value = await _enter(value, owner)
        if not owner.open:
            await _too_late(owner)
        owner.values[self] = value
        return value


Source = Fixed | FromEnvelope | Provider


@dataclass(frozen=True)
class Argument:
    name: str
    source: Source
    positional: bool = False


async def _too_late(owner: Scope) -> NoReturn:
    error = HostStateError(
        "The attempt ended while a call that shares its providers was still running. "
        "Await that call inside the handler."
    )
    await owner.abort(error)  # Nobody else is left to clean up what was just made.
    raise error


async def _enter(made: Any, owner: Scope) -> Any:
    """Run a generator, or the context manager that a decorator made of it, up to its yield."""
    manager = made
    if inspect.isasyncgen(made):
        manager = _async_manager_of(made)
    elif inspect.isgenerator(made):
        manager = _manager_of(made)
    is_async = hasattr(manager, "__aenter__")
    value, around = await _enter_async(manager) if is_async else (manager.__enter__(), None)

    async def leave(error: BaseException | None) -> None:
        # The result is ignored: a provider that swallows the error must not make it a success.
        details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
        if is_async:
            with anyio_shield(around):
                await manager.__aexit__(*details)
        else:
            manager.__exit__(*details)

    owner.cleanups.append(leave)
    return value


async def _enter_async(manager: Any) -> tuple[Any, CancelScope | None]:
    """The manager's value, and the scope around its own anyio scopes if it keeps any open.

    Scopes must nest, so the shield for such a manager's cleanup has to be entered before it is.
    """
    around = CancelScope().__enter__()
    try:
        value = await manager.__aenter__()
    except BaseException:
        around.__exit__(None, None, None)
        raise
    try:
        around.__exit__(None, None, None)
    except RuntimeError:  # It is not the innermost scope, and stays open.
        return value, around
    return value, None


async def resolve(
    arguments: Sequence[Argument], envelope: Envelope
) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for argument in arguments:
        source = argument.source
        if isinstance(source, Fixed):
            value = source.value
        elif isinstance(source, FromEnvelope):
            value = source.read(envelope)
        else:
            value = await source.get(envelope)
        if argument.positional:
            args.append(value)
        else:
            kwargs[argument.name] = value
    return args, kwargs


def is_transactional(arguments: Sequence[Argument]) -> bool:
    return any(isinstance(a.source, Provider) and a.source.transactional for a in arguments)


def can_nest(arguments: Sequence[Argument]) -> bool:
    return any(
        can_nest(source.arguments) if isinstance(source, Provider) else source.nests
        for source in (each.source for each in arguments)
        if not isinstance(source, Fixed)
    )


def bind(fn: Callable[..., Any], arguments: Sequence[Argument]) -> Callable[[Any], Any] | None:
    """`fn` with all but its first parameter filled in, or None if one varies by attempt."""
    values = {a.name: a.source.value for a in arguments if isinstance(a.source, Fixed)}
    if len(values) < len(arguments):
        return None
    if not values:
        return fn
    plain = fn.__func__ if isinstance(fn, MethodType) else fn
    if isinstance(plain, FunctionType) and not {"__wrapped__", "__signature__"} & set(vars(plain)):
        copy = _with_defaults(plain, values)
        return MethodType(copy, fn.__self__) if isinstance(fn, MethodType) else copy
    args = [values.pop(argument.name) for argument in arguments if argument.positional]
    return lambda first: fn(first, *args, **values)


def _with_defaults(fn: FunctionType, values: dict[str, Any]) -> FunctionType:
    """A copy of `fn` whose defaults are `values`.

    The interpreter fills in defaults for free, where a wrapper or a partial would cost as much as
    the rest of `invoke`, and the copy adds no frame to tracebacks.
    """
    code = fn.__code__
    names = code.co_varnames[: code.co_argcount]
    known = dict(zip(reversed(names), reversed(fn.__defaults__ or ()), strict=False)) | values
    defaults = tuple(known[name] for name in names if name in known)
    copy = FunctionType(code, fn.__globals__, fn.__name__, defaults, fn.__closure__)
    copy.__kwdefaults__ = (fn.__kwdefaults__ or {}) | values
    copy.__qualname__ = fn.__qualname__
    return copy
