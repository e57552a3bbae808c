"""Stored dead letters."""

import pytest

from ferrite import NotFoundError, Retry
from tests.durability.kit import ONCE, Written, listener


async def test_a_dead_letter_keeps_the_message_and_the_failure_across_restarts(database):
    async def fail(event: Written) -> None:
        raise KeyError("nul \x00") from ValueError("lone \ud800, nul \x00")

    builder = database.builder().handler(fail, name="fail", retry=Retry(2, wait=0))
    async with builder.build() as host:
        await host.bus.publish(Written("a"), id="1", headers={"h": "v"}, correlation_id="c")
        await host.bus.wait_until_settled()
    async with builder.build() as host:
        [letter] = await host.dead_letters.list()
        assert await host.dead_letters.get(letter.id) == letter
    assert (letter.message, letter.body) == (Written("a"), b'{"text":"a"}')
    assert (letter.message_id, letter.correlation_id, letter.headers) == ("1", "c", {"h": "v"})
    assert (letter.destination, letter.attempts, letter.error_type) == ("fail", 2, "KeyError")
    assert "ValueError: lone \\ud800, nul \\x00" in letter.traceback


@pytest.mark.parametrize("body", [b"not json \xff\x00", b"null", b'{"text": 5}'])
async def test_an_unreadable_body_is_one_dead_letter_and_the_rest_flows(database, body):
    heard, store = [], database.store()
    host = database.builder().message_store(store).handler(listener(heard)).build()
    await host.start(consume=False)
    for text in "abc":
        await host.bus.publish(Written(text), id=text)
    await store.execute("UPDATE ferrite.deliveries SET body = $1 WHERE message_id = 'b'", body)
    await host.stop()
    async with host:
        await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
    assert (letter.body, letter.message, letter.attempts) == (body, None, 1)
    assert heard == ["a", "c"]


async def test_letters_are_filtered_paged_replayed_and_discarded(database):
    stored, in_memory, broken = [], [], set("abcde")
    builder = database.builder().retry(ONCE).queue("memory", durable=False)
    builder.handler(listener(stored, broken), name="stored")
    builder.handler(listener(in_memory, broken), name="memory", queue="memory")
    async with builder.build() as host:
        letters = host.dead_letters
        for text in "abcde":
            await host.bus.publish(Written(text), id=text)
        await host.bus.wait_until_settled()
        paged = []
        while page := await letters.list(after=paged[-1].id if paged else None, limit=3):
            paged += page
        assert "".join(each.message.text for each in paged) == "abcdeabcde"
        assert len(await letters.list(message_id="a", error_type="ValueError")) == 2
        for nothing in ("' OR 1=1 --", "%", "\x00"):
            assert await letters.discard_all(destination=nothing) == 0

        assert await letters.replay_all(message_type="kit.written") == 10  # They die again.
        await host.bus.wait_until_settled()
        broken.clear()
        await letters.replay(paged[0].id)
        await letters.discard(paged[1].id)
        assert await letters.discard_all(queue="memory") == 5
        assert await letters.replay_all(destination="stored") == 3
        await host.bus.wait_until_settled()
        for id in (paged[0].id, "0", "9" * 30, "x", None):
            with pytest.raises(NotFoundError):
                await letters.replay(id)
    assert (sorted(stored), in_memory) == (list("acde"), [])
