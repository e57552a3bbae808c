import pytest

from ferrite import NotFoundError
from ferrite.dispatch import local

from .kit import ONCE, Boom, Done, recorder, wire


async def fail(event: Done) -> None:
    raise Boom(f"no {event.n}")


async def test_a_dead_letter_is_described_and_logged(caplog):
    async with wire(fail, retry=ONCE).build() as host:
        await host.bus.publish(Done(1), id="m1", correlation_id="c1", headers={"a": "1"})
    [letter] = await host.dead_letters.list()
    assert (letter.message, letter.message_id, letter.correlation_id) == (Done(1), "m1", "c1")
    assert (letter.destination, letter.error_type, letter.error) == ("fail", "Boom", "no 1")
    assert letter.headers == {"a": "1"}
    assert "in fail" in letter.traceback
    [record] = caplog.records
    assert (record.levelname, record.exc_info[1]) == ("ERROR", letter.exception)


async def test_a_replay_runs_only_the_subscriber_that_failed():
    heard, tries = [], []

    async def flaky(event: Done) -> None:
        tries.append(event.n)
        if len(tries) == 1:
            raise Boom

    async with wire(flaky, recorder(heard), retry=ONCE).build() as host:
        await host.bus.publish(Done(1))
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
        await host.dead_letters.replay(letter.id)
        for call in host.dead_letters.replay, host.dead_letters.discard, host.dead_letters.get:
            with pytest.raises(NotFoundError, match="replayed or discarded"):
                await call(letter.id)
    assert (heard, tries, await host.dead_letters.list()) == ([1], [1, 1], [])


async def test_the_list_is_paged_and_filtered():
    async with wire(fail, retry=ONCE).build() as host:
        for n in range(5):
            await host.bus.publish(Done(n), id=n)
    first = await host.dead_letters.list(limit=3)
    rest = await host.dead_letters.list(after=first[-1].id)
    assert [letter.message.n for letter in first + rest] == [0, 1, 2, 3, 4]
    assert await host.dead_letters.list(message_id="3") == rest[:1]


async def test_memory_keeps_the_newest_and_logs_what_it_drops(monkeypatch, caplog):
    monkeypatch.setattr(local, "DEAD_LETTER_LIMIT", 2)
    async with wire(fail, retry=ONCE).build() as host:
        for n in range(3):
            await host.bus.publish(Done(n))
    assert [letter.message.n for letter in await host.dead_letters.list()] == [1, 2]
    assert caplog.text.count("dropped") == 1
