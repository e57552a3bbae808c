"""What a handler sees of a saga, and what an application declares about one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ferrite.contracts.errors import EncodingError, NotFoundError
from ferrite.contracts.options import identifier

S = TypeVar("S")

#: A saga's records have this and its name as their kind.
KIND_PREFIX = "saga:"
ACTIVE = "active"
COMPLETED = "completed"


class Saga(Generic[S]):
    """One saga's state, saved when the handler succeeds. The constructor is for tests."""

    __slots__ = ("_completed", "id", "is_new", "state")

    def __init__(self, state: S, *, id: str = "", is_new: bool = False) -> None:
        self.state = state
        #: The message's key, as text.
        self.id = id
        #: Whether this message starts the saga.
        self.is_new = is_new
        self._completed = False

    @property
    def completed(self) -> bool:
        return self._completed

    def complete(self) -> None:
        """End the saga with this message. Those that follow are ignored."""
        self._completed = True

    def __repr__(self) -> str:
        status = COMPLETED if self._completed else ACTIVE
        return f"<Saga {type(self.state).__name__} id={self.id!r} {status}>"


class SagaNotStartedError(NotFoundError):
    """No saga has the message's key, and the message cannot start one."""


class SagaCompletedError(NotFoundError):
    """A caller waits for a reply from a saga that takes no more commands."""


@dataclass(frozen=True, eq=False)
class Definition:
    state_type: type
    name: str
    #: A field's name, or a function of the message.
    key: str | Callable[[Any], object]
    started_by: tuple[type, ...]
    #: Seconds for which a completed saga is remembered.
    retention: float
    where: str

    @property
    def kind(self) -> str:
        return KIND_PREFIX + self.name

    def id_of(self, message: object) -> str:
        value = getattr(message, self.key) if isinstance(self.key, str) else self.key(message)
        try:
            return identifier(value, f"The key of saga {self.name!r} in {type(message).__name__}")
        except (TypeError, ValueError) as error:
            raise EncodingError(str(error)) from None
