"""The failure policy: what becomes of a delivery whose attempt raised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tenacity import RetryCallState, wait_exponential
from tenacity.wait import wait_base

from ferrite.contracts.clock import Duration, seconds
from ferrite.contracts.errors import EncodingError, MessageExpiredError, WiringError

_BACKOFF = wait_exponential(multiplier=0.1, max=60)
_HOPELESS = (WiringError, EncodingError, MessageExpiredError)


@dataclass(frozen=True)
class Retry:
    """Run a handler up to `attempts` times in all when it raises one of `on`.

    `wait` is seconds, a timedelta or a tenacity wait strategy. By default it is 0.1 s, doubling.
    """

    attempts: int = 5
    wait: Duration | wait_base = _BACKOFF
    on: type[BaseException] | tuple[type[BaseException], ...] | Callable[[BaseException], bool] = (
        Exception
    )

    def __post_init__(self) -> None:
        if type(self.attempts) is not int or self.attempts < 1:
            raise ValueError(
                f"attempts counts the first one, so it must be an int of 1 or more, "
                f"not {self.attempts!r}."
            )
        if not isinstance(self.wait, wait_base):
            seconds(self.wait, "wait")
        kinds = self.on if isinstance(self.on, tuple) else (self.on,)
        classes = all(isinstance(k, type) and issubclass(k, BaseException) for k in kinds)
        if not classes and (isinstance(self.on, type) or not callable(self.on)):
            raise TypeError(
                f"on must be an exception class, a tuple of them or a predicate, not {self.on!r}."
            )

    def matches(self, error: BaseException) -> bool:
        if isinstance(self.on, type | tuple):
            return isinstance(error, self.on)
        return self.on(error)

    def delay(self, error: BaseException, failures: int) -> float:
        if not isinstance(self.wait, wait_base):
            return seconds(self.wait, "wait")
        # Only the strategy is used: a stored retry may resume in another process.
        state = RetryCallState(None, None, (), {})  # type: ignore[arg-type]
        state.attempt_number = failures
        state.set_exception((type(error), error, error.__traceback__))
        return seconds(max(0.0, self.wait(state)), "The wait strategy's result")


#: The last rule for background work. `invoke` has none, since its caller is there to decide.
DEFAULT_RETRY = Retry(on=BaseException)


def next_delay(rules: Sequence[Retry], error: BaseException, failures: int) -> float | None:
    """Seconds until the next attempt after this many failures, or None to give up."""
    if not isinstance(error, _HOPELESS):
        for rule in rules:
            if rule.matches(error):
                return rule.delay(error, failures) if failures < rule.attempts else None
    return None
