"""Finding the handlers that a module or package defines."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ferrite.contracts.messages import Event, Message
from ferrite.wiring.annotations import alternatives, is_a, listed
from ferrite.wiring.signatures import BROKEN, read_signature


def discover(module: ModuleType) -> Iterator[Callable[..., Any]]:
    for name, value in list(vars(module).items()):
        defined_here = getattr(value, "__module__", None) == module.__name__
        if name.startswith("_") or not defined_here or not callable(value):
            continue
        if inspect.isfunction(inspect.unwrap(value)) and _takes_message(value):
            yield value
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        if not found.name.startswith("__"):  # Importing __main__ would run the program.
            yield from discover(importlib.import_module(f"{module.__name__}.{found.name}"))


def _takes_message(fn: Callable[..., Any]) -> bool:
    parameters = read_signature(fn, []).parameters
    if not parameters:
        return False
    # Skipping what cannot be resolved might drop a subscriber in silence; build() reports it.
    first = parameters[0].type
    if any(is_a(each, Event) for each in alternatives(listed(first))):
        return True
    return first is BROKEN or any(is_a(each, Message) for each in alternatives(first))
