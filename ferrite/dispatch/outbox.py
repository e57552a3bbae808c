"""The seams through which dispatch reaches what lies beyond memory, without knowing it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from ferrite.contracts.dead_letters import DeadLetter, DeadLetterFilter
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import Write


class Outbox(Protocol):
    """Takes the messages that must be stored or leave the process."""

    async def check(self, envelope: Envelope) -> None:
        """Raise now if the message has no destination or cannot be encoded."""

    async def join(self, handle: object) -> Transaction:
        """A savepoint inside the caller's own connection or session."""

    async def commit(
        self, envelopes: Sequence[Envelope], writes: Sequence[Write], within: Transaction | None
    ) -> None:
        """Store the messages with the writes, all or none, and end `within` if it is given."""

    async def commit_within(self, envelope: Envelope, handle: object) -> None:
        """Add one message to the caller's own transaction."""

    async def pending(self) -> Counter[str]:
        """The work that `wait_until_settled` must wait for, counted by description."""


class Remote(Protocol):
    """Invokes a handler in another application."""

    async def __call__(self, envelope: Envelope) -> Any: ...


class DeadLetterShelf(Protocol):
    """Dead letters that are kept outside memory."""

    async def list(
        self, where: DeadLetterFilter, after: str | None, limit: int
    ) -> Sequence[DeadLetter]: ...

    async def replay(self, where: DeadLetterFilter) -> int: ...

    async def discard(self, where: DeadLetterFilter) -> int: ...


class Observer(Protocol):
    """Hears what the host does. Must not raise."""

    def released(self, envelope: Envelope) -> None:
        """A message was published or sent, and can no longer be undone by its sender."""

    def dead_lettered(self, letter: DeadLetter) -> None: ...
