"""How an attempt at a delivery can end, in memory or in a store."""

import logging
from dataclasses import dataclass
from enum import Enum

from ferrite.contracts.clock import Duration, seconds
from ferrite.contracts.errors import ConflictError, LeaseLostError, MessageExpiredError
from ferrite.dispatch.retry import DEFAULT_RETRY, Retry, next_delay

log = logging.getLogger("ferrite")


class PutOff(Exception):
    """Raise this in a background handler to run again after `delay`, with no attempt used.

    The attempt is undone as for any exception. With `parked`, `wait_until_settled` does not
    wait for it.
    """

    def __init__(self, delay: Duration, *, parked: bool = False) -> None:
        self.delay = seconds(delay, "delay")
        self.parked = parked
        super().__init__(self.delay)


class Ended(Enum):
    #: The handler succeeded, and the delivery has yet to be marked so.
    DONE = "done"
    #: The handler succeeded, and the delivery's completion was in its commit.
    COMMITTED = "committed"
    #: The task was cancelled from outside.
    ABANDONED = "abandoned"
    #: Another host has the delivery now.
    LOST = "lost"


# Reading a member from its class is slow enough to show on the path of every delivery.
DONE = Ended.DONE
ABANDONED = Ended.ABANDONED


@dataclass(frozen=True)
class Retrying:
    delay: float
    error: BaseException


@dataclass(frozen=True)
class Dead:
    error: BaseException

    @property
    def expired(self) -> bool:
        """Nobody wants an expired message any more, so it must not hold up its key."""
        return isinstance(self.error, MessageExpiredError)


Outcome = Ended | PutOff | Retrying | Dead


def after_failure(rules: tuple[Retry, ...], error: BaseException, failures: int) -> Outcome:
    """The outcome of a background attempt that raised. `failures` includes this one."""
    if isinstance(error, PutOff):
        return error
    if isinstance(error, LeaseLostError):
        return Ended.LOST
    if isinstance(error, ConflictError):
        return PutOff(0)
    try:
        delay = next_delay((*rules, DEFAULT_RETRY), error, failures)
    except Exception:
        log.exception("A retry rule raised, so the message is not retried")
        delay = None
    return Dead(error) if delay is None else Retrying(delay, error)


def expired() -> Dead:
    return Dead(MessageExpiredError("The message expired before it was handled."))


def about(id: str, kind: str, correlation_id: str | None) -> dict[str, str]:
    """The `extra` of a log record about one message."""
    return {"message_id": id, "message_type": kind, "correlation_id": correlation_id or id}


def report(
    outcome: Retrying | Dead, destination: str, kind: str, id: str, correlation_id: str
) -> None:
    """Log a failed attempt."""
    extra = about(id, kind, correlation_id)
    # %r keeps a sender's text on one line.
    if isinstance(outcome, Dead):
        text = "%s left a dead letter: %r, id %r"
        log.error(text, destination, kind, id, exc_info=outcome.error, extra=extra)
    else:
        text = "%s failed on %r, id %r, and runs again in %.3g s: %r"
        log.warning(text, destination, kind, id, outcome.delay, outcome.error, extra=extra)
