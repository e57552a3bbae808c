"""Checking the arguments of a builder's methods, where they are given."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args

from ferrite.contracts.messages import Message
from ferrite.dispatch.retry import Retry
from ferrite.wiring.annotations import alternatives, class_of

T = TypeVar("T")


def one_or_more(given: object) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) else (given,)


def instance(value: T, kind: Any, argument: str) -> T:
    if not isinstance(value, kind):
        wanted = " or ".join(f"{each.__name__}(...)" for each in get_args(kind) or (kind,))
        raise TypeError(f"{argument}= takes {wanted}, not {value!r}.")
    return value


def function(fn: Callable[..., Any], method: str) -> Callable[..., Any]:
    if not callable(fn):
        raise TypeError(f"{method}() got a {type(fn).__name__}. Pass the function, uncalled.")
    return fn


def message_class(given: Any, argument: str) -> type:
    found = class_of(given)
    if found is None or not issubclass(found, Message):
        raise TypeError(f"{argument} takes message classes, not {given!r}.")
    return found


def message_classes(given: Iterable[Any], argument: str) -> tuple[type, ...]:
    """The classes, with each union taken apart."""
    return tuple(message_class(each, argument) for one in given for each in alternatives(one))


def retry_rules(given: Retry | Iterable[Retry] | None) -> tuple[Retry, ...]:
    rules = tuple(rule for rule in one_or_more(given) if rule is not None)
    for rule in rules:
        if not isinstance(rule, Retry):
            raise TypeError(f"A retry rule must be a Retry(attempts=, wait=, on=), not {rule!r}.")
    return rules


def address(uri: object) -> str:
    if not isinstance(uri, str):
        kind = type(uri).__name__
        raise TypeError(f'An address is text, such as "amqp://queue/orders", not a {kind}.')
    return uri
