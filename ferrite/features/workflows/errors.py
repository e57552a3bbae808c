"""The errors of workflows."""

from typing import Any

from ferrite.contracts.errors import FerriteError


class RunFailedError(FerriteError):
    """The run failed for good. `__cause__` is a copy of the exception that ended it."""


class RunCancelledError(FerriteError):
    """The run was cancelled: by a caller, by its parent, or by its deadline or budget."""


class RunStateError(FerriteError):
    """The run is in no state for this call, such as a signal after its end."""


class ReplayError(FerriteError):
    """The workflow's code does not fit the run's history. The run stops, and nothing is undone."""


class WaitTimeoutError(FerriteError, TimeoutError):
    """A signal or an approval did not come in time."""


class ChildFailedError(FerriteError):
    """More children failed than were tolerated. `outcomes` says what became of each."""

    outcomes: Any


class InvalidTokenError(FerriteError):
    """An approval token is altered, expired or used. Nothing was changed."""
