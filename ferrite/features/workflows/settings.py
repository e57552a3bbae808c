"""What wiring tells the workflows."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from ferrite.features.workflows.tokens import Signer


class Shape(NamedTuple):
    """What a step's function declares."""

    is_async: bool
    returns: Any
    #: The type of its first parameter.
    first: Any


@dataclass(frozen=True)
class Settings:
    signer: Signer
    #: The events that wake runs by key.
    wakers: Collection[type]
    shape_of: Callable[[Any], Shape]
