"""Reading any callable's parameters, with each annotation resolved on its own."""

import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from ferrite.contracts.errors import Problem
from ferrite.dispatch.injection import Style
from ferrite.wiring.annotations import awaited, expand

#: A missing annotation.
ABSENT: Any = inspect.Parameter.empty
#: An annotation that could not be resolved, which has been reported.
BROKEN: Any = object()

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _inspect = partial(inspect.signature, annotation_format=Format.FORWARDREF)
else:
    _inspect = inspect.signature


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Any
    default: Any
    positional_only: bool
    keyword_only: bool


@dataclass(frozen=True)
class Signature:
    fn: Callable[..., Any]
    name: str
    #: The name with its file and line.
    where: str
    style: Style
    parameters: list[Parameter]
    returns: Any


def read_signature(fn: Callable[..., Any], problems: list[Problem]) -> Signature:
    layers = _layers(fn)
    source = layers[-1]
    name = _name(layers)
    code = getattr(source, "__code__", None)
    where = f"{name} ({place(code.co_filename, code.co_firstlineno)})" if code else name
    module = sys.modules.get(getattr(fn, "__module__", None) or "")
    namespace = getattr(source, "__globals__", None) or (vars(module) if module else {})

    def resolve(annotation: Any, what: str) -> Any:
        if annotation is ABSENT or type(annotation) is type:
            return annotation
        try:
            holder = SimpleNamespace(__annotations__={"it": annotation})
            generics = {each.__name__: each for each in getattr(source, "__type_params__", ())}
            return expand(get_type_hints(holder, namespace, generics, include_extras=True)["it"])
        except Exception as error:
            problems.append(
                Problem(
                    f"The annotation of {what} cannot be resolved: {error}.",
                    where,
                    "make the name available in the function's module at run time: import it "
                    "outside `if TYPE_CHECKING:`, and define it outside any function.",
                )
            )
            return BROKEN

    inspected = _inspect(fn)
    # A keyword that a partial has bound is the application's choice, not a gap to fill.
    bound = {key for layer in layers if isinstance(layer, partial) for key in layer.keywords}
    parameters = [
        Parameter(
            each.name,
            resolve(each.annotation, f"parameter `{each.name}`"),
            each.default,
            each.kind is each.POSITIONAL_ONLY,
            each.kind is each.KEYWORD_ONLY,
        )
        for each in inspected.parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
    ]
    made = next((layer for layer in layers if isinstance(layer, type)), None)
    returns = made or resolve(inspected.return_annotation, "the return value")
    style = _style(layers)
    if style == "sync" and awaited(returns) is not None:
        style, returns = "async", awaited(returns)
    return Signature(fn, name, where, style, parameters, returns)


def accepts(fn: Callable[..., Any], *arguments: object) -> bool:
    """Whether it can be called with just these."""
    try:
        _inspect(fn).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _layers(fn: Any) -> list[Any]:
    """The callable and all that it wraps, down to the function that its author wrote."""
    if isinstance(fn, partial):
        inner = fn.func
    elif inspect.ismethod(fn):
        inner = fn.__func__
    elif isinstance(fn, type):
        return [fn, inspect.unwrap(fn.__init__)]  # type: ignore[misc]
    elif hasattr(fn, "__wrapped__"):
        inner = fn.__wrapped__
    elif inspect.isroutine(fn):
        return [fn]
    else:
        inner = type(fn).__call__
    return [fn, *_layers(inner)]


def _name(layers: list[Any]) -> str:
    """The qualified name. A method goes by its object's class, which may have inherited it."""
    for layer in layers:
        if inspect.ismethod(layer):
            owner = layer.__self__ if isinstance(layer.__self__, type) else type(layer.__self__)
            return f"{owner.__qualname__}.{layer.__name__}"
        if not isinstance(layer, partial):
            return str(getattr(layer, "__qualname__", type(layer).__qualname__))
    raise AssertionError("The innermost layer is never a partial.")


def _style(layers: list[Any]) -> Style:
    # A plain wrapper around an async function still returns its coroutine or generator.
    for layer in layers:
        if inspect.isasyncgenfunction(layer):
            return "async generator"
        if inspect.iscoroutinefunction(layer):
            return "async"
        if inspect.isgeneratorfunction(layer):
            return "generator"
    return "sync"


def place(file: str, line: int) -> str:
    """`file:line`, relative to the working directory if it lies below that."""
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"


def call_site() -> str:
    """The application's line that called a builder method."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ferrite."):
        frame = frame.f_back
    return place(frame.f_code.co_filename, frame.f_lineno)
