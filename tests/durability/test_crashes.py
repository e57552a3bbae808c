"""Workers in real processes are killed, paused and stopped."""

import asyncio
import random
import subprocess
import sys
from collections import Counter

from tests.durability import bank
from tests.durability.kit import Outer, Written, until
from tests.servers.workers import ROOT


async def produce(host, *messages):
    await host.start(consume=False)
    for message in messages:
        await (host.bus.publish if isinstance(message, Written) else host.bus.send)(message)
    await host.stop()


async def finish(database, name):
    async with bank.clerk(database.url, name, lease=30) as host:
        await host.bus.wait_until_settled(20)
        assert await host.dead_letters.list() == []


async def test_work_of_a_killed_process_completes_with_no_repair(database, workers):
    await produce(bank.clerk(database.url, "api"), Outer())
    worker = workers.spawn(bank.clerk, url=database.url, name="killed", delay=600)
    await worker.says("written")
    worker.kill()
    await finish(database, "heir")
    assert await database.notes() == ["cascade of heir", "heir, attempt 2"]


async def test_a_zombie_cannot_commit(pg, workers):
    await produce(bank.clerk(pg.url, "api"), Outer())
    zombie = workers.spawn(bank.clerk, url=pg.url, name="zombie", pauses=True)
    await zombie.says("written")
    await finish(pg, "heir")
    zombie.resume()
    assert await zombie.stop() == 0  # Which waits for its attempt to end.
    assert await pg.notes() == ["cascade of heir", "heir, attempt 2"]
    assert await pg.count() == 0


async def test_a_handler_that_outlasts_the_stop_is_handed_back_with_no_attempt_used(
    database, workers
):
    await produce(bank.clerk(database.url, "api"), Outer())
    worker = workers.spawn(bank.clerk, url=database.url, name="x", delay=600, lease=600, grace=0.1)
    await worker.says("written")
    await worker.says("has started")
    assert await worker.stop() == 0
    await finish(database, "heir")
    assert await database.notes() == ["cascade of heir", "heir, attempt 1"]


async def test_a_message_that_kills_its_process_is_the_only_dead_letter(database, workers):
    texts = ["a", "b", "poison", "c", "d"]
    await produce(bank.fragile(database.url), *map(Written, texts))

    async def only_the_dead_are_left():
        if not workers.all or not workers.all[-1].running:
            workers.spawn(bank.fragile, url=database.url)
        await asyncio.sleep(0.1)
        return not await database.count("ferrite.deliveries WHERE state <> 'dead'")

    await until(only_the_dead_are_left, 60)
    async with bank.fragile(database.url) as host:
        [letter] = await host.dead_letters.list()
    assert (letter.message, letter.error_type) == (Written("poison"), "ProcessDiedError")
    assert len(workers.all) == 5
    output = "".join(worker.output for worker in workers.all)
    assert all(f"heard {text}" in output for text in "abcd")


async def test_an_agent_moves_on_when_its_process_is_killed(database, workers):
    first = workers.spawn(bank.leader, url=database.url)
    await first.says("leading with 1")
    second = await workers.start(bank.leader, url=database.url)
    first.kill()
    await second.says("leading with")
    assert "leading with 1\n" not in second.output


async def test_a_host_built_before_a_fork_works_in_both_processes(database):
    code = "import sys, tests.durability.bank as bank; bank.forking(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, database.url], cwd=ROOT, check=True)
    assert len(await database.query("SELECT DISTINCT message_id FROM ferrite.deliveries")) == 2


async def test_every_transfer_is_applied_exactly_once(database, workers, request):
    """Three workers, six kills and, on PostgreSQL, a crash of the server, all under load."""
    chance, balances = random.Random(1), Counter()
    await database.query("CREATE TABLE ledger (id int, amount int)")
    await database.query("CREATE TABLE accounts (id int PRIMARY KEY, balance int)")
    await database.query("INSERT INTO accounts VALUES (0, 0), (1, 0), (2, 0), (3, 0), (4, 0)")
    server = request.getfixturevalue("postgres") if "://" in database.url else None
    transfers, api = [], bank.bank(database.url)

    async def send_some():
        for _ in range(60):
            it = bank.Transfer(len(transfers), *chance.sample(range(5), 2), chance.randint(1, 99))
            transfers.append(it)
            balances.update({it.source: -it.amount, it.target: it.amount})
        booked = await database.count("ledger")
        await asyncio.gather(*(api.bus.send(it, id=it.id) for it in transfers[-70:]))

        async def work_is_under_way():
            return await database.count("ledger") > booked + 5

        await until(work_is_under_way)

    await api.start(consume=False)
    running = await asyncio.gather(*(workers.start(bank.bank, url=database.url) for _ in range(3)))
    for turn in range(6):
        await send_some()
        running.pop(0).kill()
        if server and turn == 2:
            server.kill()
            await asyncio.to_thread(server.start)
            await until(api.health)
        running.append(await workers.start(bank.bank, url=database.url))
    await api.bus.wait_until_settled()
    # A message that was in hand at four of the kills is suspected of causing them.
    await api.dead_letters.replay_all(error_type="ProcessDiedError")
    await api.bus.wait_until_settled()
    await api.stop()

    entries = [(it.id, sign * it.amount) for it in transfers for sign in (-1, 1)]
    assert await database.query("SELECT id, amount FROM ledger ORDER BY id, amount") == entries
    assert dict(await database.query("SELECT id, balance FROM accounts")) == dict(balances)
    assert await database.count() == 0
