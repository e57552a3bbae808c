"""The errors that Ferrite raises. A handler's own exceptions are never wrapped in them."""

from dataclasses import dataclass


class FerriteError(Exception):
    """The base of Ferrite's own errors."""


@dataclass(frozen=True)
class Problem:
    """One wiring mistake: what is wrong, where in the application, and what to change."""

    what: str
    where: str
    fix: str

    def __str__(self) -> str:
        where = "".join(f"\n  {line}" for line in self.where.splitlines())
        return f"{self.what}{where}\nFix: {self.fix}"


class WiringError(FerriteError):
    """The application is put together wrongly. Never retried, since only new code can mend it."""

    def __init__(self, *problems: Problem | str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return str(self.problems[0])
        listed = (f"{n}. {problem}" for n, problem in enumerate(self.problems, 1))
        return "\n\n".join([f"{len(self.problems)} wiring problems.", *listed])


class NoHandlerError(WiringError):
    """A command or query has nowhere to go."""


class HostStateError(FerriteError, RuntimeError):
    """The host cannot take this call now: it is stopped, not started, or would wait on itself."""


class HandlerTimeoutError(FerriteError, TimeoutError):
    """A handler ran past its `timeout=` and was cancelled."""


class MessageExpiredError(FerriteError):
    """A message's `expires_in` ran out before a handler finished with it."""


class NotFoundError(FerriteError, LookupError):
    """Nothing has the given id."""


class EncodingError(FerriteError, ValueError):
    """A value cannot be stored or read back unchanged. Never retried."""


class StoreError(FerriteError):
    """The message store is unreachable, misconfigured or refused an operation."""


class SchemaError(StoreError):
    """The store's schema is missing, or of another version."""


class ConflictError(StoreError):
    """Another attempt changed the same state first, so this one wrote nothing."""


class LeaseLostError(ConflictError):
    """Another host has claimed the delivery, so this attempt wrote nothing."""
