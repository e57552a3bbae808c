import pytest

from ferrite import Attempt, Bus, Envelope, Event, Headers, Next, Publish, Retry, WiringError

from .kit import Ask, Boom, Do, Done, recorder, wire


async def test_the_first_registered_is_outermost():
    def appending(digit):
        async def layer(envelope: Envelope, call_next: Next):
            return await call_next(envelope) * 10 + digit

        return layer

    async def ask(query: Ask) -> tuple[int, Publish[Done]]:
        return 9, Publish(Done())

    host = wire(ask).middleware(appending(1)).middleware(appending(2)).build()
    assert await host.bus.invoke(Ask()) == 921


async def test_only_limits_it_to_some_messages():
    kinds = []

    async def note(envelope: Envelope, call_next: Next, kinds: list):
        kinds.append(type(envelope.message))
        return await call_next(envelope)

    async def do(command: Do) -> Publish[Done]:
        return Publish(Done())

    async with wire(do, recorder([])).service(kinds).middleware(note, only=Event).build() as host:
        await host.bus.invoke(Do())
    assert kinds == [Done]


@pytest.mark.parametrize("after", [False, True])
async def test_it_can_refuse_a_message_before_or_after_the_handler(after):
    steps = []

    async def refuse(envelope: Envelope, call_next: Next):
        if after:
            await call_next(envelope)
        raise Boom

    async def do(command: Do) -> Publish[Done]:
        steps.append("handler")
        return Publish(Done())

    async with wire(do, recorder(steps)).middleware(refuse, only=Do).build() as host:
        with pytest.raises(Boom):
            await host.bus.invoke(Do())
    assert steps == ["handler"] * after


async def test_catching_the_handlers_error_does_not_release_its_messages():
    heard = []

    async def fall_back(envelope: Envelope, call_next: Next):
        try:
            return await call_next(envelope)
        except Boom:
            return -1

    async def ask(query: Ask, bus: Bus) -> int:
        await bus.publish(Done())
        raise Boom

    async with wire(ask, recorder(heard)).middleware(fall_back).build() as host:
        assert await host.bus.invoke(Ask()) == -1
    assert heard == []


async def test_it_runs_inside_each_attempt():
    attempts = []

    async def note(envelope: Envelope, call_next: Next, attempt: Attempt):
        attempts.append(attempt)
        return await call_next(envelope)

    async def do(command: Do) -> None:
        raise Boom

    with pytest.raises(Boom):
        await wire(do, retry=Retry(3, wait=0)).middleware(note).build().bus.invoke(Do())
    assert attempts == [1, 2, 3]


async def test_a_replaced_envelope_reaches_the_handler_and_its_cascades():
    got = []

    async def stamp(envelope: Envelope, call_next: Next):
        return await call_next(envelope.replace(message=Do(5), headers={"a": "1"}))

    async def do(command: Do) -> Publish[Done]:
        return Publish(Done(command.n))

    async def on_done(event: Done, headers: Headers) -> None:
        got.append((event.n, headers))

    async with wire(do, on_done).middleware(stamp, only=Do).build() as host:
        await host.bus.invoke(Do())
    assert got == [(5, {"a": "1"})]


async def test_a_handmade_envelope_cannot_lose_cascades():
    async def forge(envelope: Envelope, call_next: Next):
        return await call_next(Envelope(envelope.message))

    async def do(command: Do) -> Publish[Done]:
        return Publish(Done())

    with pytest.raises(WiringError, match=r"envelope\.replace"):
        await wire(do).middleware(forge).build().bus.invoke(Do())
