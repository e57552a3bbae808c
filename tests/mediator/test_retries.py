import pytest
from tenacity import wait_incrementing

from ferrite import Attempt, Bus, HandlerTimeoutError, PutOff, Retry, WiringError
from ferrite.testing import ManualClock

from .kit import ONCE, Boom, Do, Done, forever, recorder, wire


def failing(attempts, error):
    async def do(command: Do, attempt: Attempt) -> None:
        attempts.append(attempt)
        raise error

    return do


async def test_invoke_is_not_retried_by_default_and_raises_the_handlers_own_error():
    attempts, boom = [], Boom()
    with pytest.raises(Boom) as caught:
        await wire(failing(attempts, boom)).build().bus.invoke(Do())
    assert (attempts, caught.value) == ([1], boom)


@pytest.mark.parametrize(
    ("error", "expected"), [(KeyError(), 2), (IndexError(), 3), (Boom(), 4), (WiringError("x"), 1)]
)
async def test_the_first_matching_rule_wins_and_the_handlers_own_come_first(error, expected):
    attempts = []
    builder = wire(failing(attempts, error), retry=Retry(2, 0, on=KeyError))
    builder.retry(Retry(3, 0, on=lambda error: isinstance(error, LookupError)), Retry(4, 0))
    async with builder.build() as host:
        with pytest.raises(type(error)):
            await host.bus.invoke(Do())
        await host.bus.send(Do())
    assert attempts == 2 * list(range(1, expected + 1))


@pytest.mark.parametrize(
    ("rule", "waits"),
    [((), [0.1, 0.2, 0.4, 0.8]), (Retry(3, wait_incrementing(10, 5)), [10, 15])],
)
async def test_background_work_backs_off(rule, waits):
    attempts, clock = [], ManualClock()
    async with wire(failing(attempts, Boom()), retry=rule).clock(clock).build() as host:
        await host.bus.send(Do())
        for so_far, wait in enumerate(waits, 1):
            await host.bus.wait_until_settled()
            await clock.advance(wait - 0.001)
            await host.bus.wait_until_settled()
            assert len(attempts) == so_far
            await clock.advance(0.001)
    [letter] = await host.dead_letters.list()
    assert letter.attempts == len(attempts) == len(waits) + 1


async def test_only_the_attempt_that_succeeds_publishes():
    heard = []

    async def do(command: Do, bus: Bus, attempt: Attempt) -> None:
        await bus.publish(Done(attempt))
        if attempt < 3:
            raise Boom

    async with wire(do, recorder(heard), retry=Retry(wait=0.001)).build() as host:
        await host.bus.invoke(Do())
        await host.bus.send(Do())
        await host.bus.wait_until_settled()
        assert heard == [3, 3]


async def test_putting_off_uses_no_attempt():
    attempts = []

    async def do(command: Do, attempt: Attempt) -> None:
        attempts.append(attempt)
        if len(attempts) < 3:
            raise PutOff(0.001)

    async with wire(do, retry=ONCE).build() as host:
        await host.bus.send(Do())
    assert attempts == [1, 1, 1]


async def test_a_timeout_cancels_the_handler_and_counts_as_a_failure():
    async def slow(command: Do) -> None:
        await forever()

    async with wire(slow, timeout=0.001, retry=Retry(2, 0)).build() as host:
        with pytest.raises(HandlerTimeoutError, match=r"slow .* timed out after 0\.001 s"):
            await host.bus.invoke(Do())
        await host.bus.send(Do())
    [letter] = await host.dead_letters.list()
    assert (letter.error_type, letter.attempts) == ("HandlerTimeoutError", 2)


async def test_a_handlers_own_timeout_error_is_left_alone():
    own = TimeoutError()
    with pytest.raises(TimeoutError) as caught:
        await wire(failing([], own), timeout=60).build().bus.invoke(Do())
    assert caught.value is own
