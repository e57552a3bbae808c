"""Watching everything that follows from a block of test code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from ferrite.contracts.clock import Clock, Duration
from ferrite.contracts.dead_letters import DeadLetter
from ferrite.contracts.envelope import Envelope
from ferrite.contracts.messages import Event
from ferrite.wiring.host import Host


@dataclass
class Seen:
    """The messages that left while a host was tracked, in order, and its new dead letters."""

    published: list[Any] = field(default_factory=list)
    sent: list[Any] = field(default_factory=list)
    #: Events and commands with a `delay` or `at` in the future. They are in no other list.
    scheduled: list[Any] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    #: The envelope of each message above, for its headers and lineage.
    envelopes: list[Envelope] = field(default_factory=list)


@dataclass(eq=False)
class _Recorder:
    seen: Seen
    clock: Clock

    def released(self, envelope: Envelope) -> None:
        seen, message = self.seen, envelope.message
        seen.envelopes.append(envelope)
        if envelope.options.due(self.clock.time()) is not None:
            seen.scheduled.append(message)
        else:
            (seen.published if isinstance(message, Event) else seen.sent).append(message)

    def dead_lettered(self, letter: DeadLetter) -> None:
        self.seen.dead_letters.append(letter)


@asynccontextmanager
async def track(
    host: Host, *, timeout: Duration | None = 30, raise_failures: bool = True
) -> AsyncIterator[Seen]:
    """On leaving the block, wait until the host has settled and raise what failed for good.

    One dead letter raises its handler's own exception; several raise an `ExceptionGroup`.
    """
    dispatcher = host._dispatcher
    recorder = _Recorder(Seen(), dispatcher.clock)
    dispatcher.observers.append(recorder)
    try:
        yield recorder.seen
        await host.bus.wait_until_settled(timeout)
    finally:
        dispatcher.observers.remove(recorder)
    if raise_failures and recorder.seen.dead_letters:
        errors = [_error(letter) for letter in recorder.seen.dead_letters]
        raise errors[0] if len(errors) == 1 else ExceptionGroup("Background work failed", errors)


def _error(letter: DeadLetter) -> Exception:
    error = letter.exception
    if not isinstance(error, Exception):
        # Raising a handler's CancelledError as it is would look like a cancelled test.
        error = AssertionError(f"{letter.error_type}: {letter.error}")
        error.__cause__ = letter.exception
    error.add_note(f"In the background, {letter.destination} failed on {letter.message_type}.")
    return error
