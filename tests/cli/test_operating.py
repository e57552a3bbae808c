import os
import pty
import sqlite3
from contextlib import closing, suppress

from .shop import HOSTILE, Charge


async def fail(ferrite, *notes):
    async with ferrite.producer() as bus:
        for note in notes:
            await bus.send(Charge(note), correlation_id="order-1")
    (ferrite.folder / "broken").touch()
    ferrite("run", "--until-settled", code=1)
    (ferrite.folder / "broken").unlink()


async def test_from_dead_letters_to_done(ferrite, database):
    ferrite.env["SHOP_DATABASE"] = database.url
    await fail(ferrite, "a", "b", "c")
    assert ferrite.err.endswith("ferrite: Settled, leaving 3 dead letters.\n")
    assert "[correlation order-1]" in ferrite.err
    assert "Queue 'default' has 3 dead letters." in ferrite("status", "--check", code=1)
    letters = ferrite.json("dead-letters", "list", "--error", "OSError")["items"]
    [id] = [each["id"] for each in letters if each["payload"]["note"] == "a"]
    assert ferrite("dead-letters", "discard", id) == "Discarded 1 dead letter.\n"
    assert ferrite.json("dead-letters", "replay", "--all", "--yes") == {"replayed": 2}
    assert sorted(ferrite("run", "--until-settled").splitlines()) == ["mailed 'b'", "mailed 'c'"]
    assert id in ferrite.refuses("dead-letters", "show", id, code=4)


async def test_bulk_changes_ask_first(ferrite):
    await fail(ferrite, "a", "b")
    first = ferrite.json("dead-letters", "list", "--limit", "1")["items"][0]["id"]
    ferrite.refuses("dead-letters", "discard", first, "99999", "--yes", code=4)
    for answer in "", "n\n":
        ferrite("dead-letters", "discard", "--all", answer=answer, code=1)
        assert "Discard 2 dead letters?" in ferrite.err and "--yes" in ferrite.err
    assert ferrite.json("dead-letters", "discard", "--type", "other") == {"discarded": 0}
    said = ferrite("dead-letters", "discard", "tests.cli.shop:strict", "--all", answer="y\n")
    assert said == "Discarded 2 dead letters.\n"


def on_a_terminal(ferrite, *words):
    ours, theirs = pty.openpty()
    ferrite.env |= {"TERM": "xterm", "COLUMNS": "200"}
    with ferrite.started(*words, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        said = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 4096):
                said += chunk
        os.close(ours)
        assert process.wait() == 0
    return said.decode()


async def test_payloads_and_errors_stay_text_and_secrets_are_masked(ferrite):
    await fail(ferrite, HOSTILE)
    logged, [letter] = ferrite.err, ferrite.json("dead-letters", "list")["items"]
    assert letter["payload"] == {"note": HOSTILE, "password": "********"}
    commands = ["list"], ["causes"], ["show", letter["id"]]
    for said in logged, *(on_a_terminal(ferrite, "dead-letters", *each) for each in commands):
        assert r"\x1b]0;title\x07\x9b31m\u202e[red]\r" in said
        for raw in "\x1b]", "\x07", "\x9b", "\u202e", "\nnext", "hunter2":
            assert raw not in said
    assert "Replaying" in on_a_terminal(ferrite, "dead-letters", "replay", "--all", "--yes")


async def test_scheduled(ferrite):
    async with ferrite.producer() as bus:
        await bus.send(Charge("later"), delay=7200, id="later")
        await bus.send(Charge("sooner"), delay=3600, id="sooner")
    assert "sooner" in ferrite("scheduled", "--limit", "1")
    page = ferrite.json("scheduled", "--after", ferrite.err.split()[-1])
    assert [each["id"] for each in page["items"]] == ["later"]
    assert ferrite("scheduled", "--cancel", "later") == "Cancelled later.\n"
    ferrite.refuses("scheduled", "--cancel", "later", code=4)


async def test_pausing_and_retiring(ferrite):
    async with ferrite.producer() as bus:
        await bus.send(Charge("a"))
    ferrite("queues", "pause", "mail")
    assert ferrite("run", "--until-settled") == ""
    assert "Queue 'mail' is paused, with 1 waiting." in ferrite("status")
    assert ferrite.json("queues", "resume", "mail") == {"queue": "mail", "paused": False}
    assert "charged.v1 mail" in ferrite("subscriptions", "list")
    ferrite.refuses("subscriptions", "retire", "charged.v1 post", code=4)
    ferrite("subscriptions", "retire", "charged.v1 mail", code=1)
    assert ferrite.json("subscriptions", "retire", "charged.v1 mail", "-y")["dead_letters"] == 1


async def test_migrate_and_verify(ferrite, database):
    ferrite.env["SHOP_DATABASE"] = database.url
    assert "ferrite db migrate" in ferrite.refuses("db", "verify", code=1)
    assert "up to date" in ferrite("db", "migrate", "tests.cli.shop:strict")
    assert ferrite.json("db", "verify")["ok"]
    await database.query("DROP TABLE ferrite.leases")
    assert "leases" in ferrite.json("db", "verify", code=1)["problem"]


async def test_the_printed_sql_makes_a_working_schema(ferrite, database):
    ferrite.env |= {"SHOP_DATABASE": database.url, "FERRITE_APP": "tests.cli.shop:strict"}
    script = ferrite("db", "sql")
    if "://" in database.url:
        connection = await database.connect()
        await connection.execute(script)
        await connection.close()
    else:
        with closing(sqlite3.connect(database.url)) as connection:
            connection.executescript(script)
    version = ferrite.json("db", "verify")["version"]
    assert ferrite("db", "sql", "--from", str(version)) == ""
    async with ferrite.producer() as bus:
        await bus.send(Charge("a"))
    assert ferrite("run", "--until-settled") == "mailed 'a'\n"
