"""The messages and tools that the tests of durability share."""

import asyncio
import inspect
from dataclasses import dataclass

from ferrite import Command, Event, Publish, Retry

ONCE = Retry(attempts=1, on=BaseException)


@dataclass(frozen=True)
class Write(Command[str], name="kit.write"):
    text: str


@dataclass(frozen=True)
class Written(Event, name="kit.written"):
    text: str


@dataclass(frozen=True)
class Outer(Command, name="kit.outer"):
    text: str = ""


def note(db, text):
    return db.execute(f"INSERT INTO notes VALUES ('{text}')")


def writer(database):
    """A handler that writes a note and announces it, and then fails if the note is "bad"."""

    async def write(command: Write, db: database.Connection) -> tuple[str, Publish[Written]]:
        await note(db, command.text)
        if command.text == "bad":
            raise ValueError("bad")
        return command.text, Publish(Written(command.text))

    return write


def listener(heard, broken=()):
    """A subscriber that appends each text to `heard`, or fails while it is in `broken`."""

    async def hear(event: Written) -> None:
        if event.text in broken:
            raise ValueError(event.text)
        heard.append(event.text)

    return hear


async def until(condition, timeout=20):
    """Wait for a plain or async function to give something true, and return that."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.01)


async def forever():
    await asyncio.Event().wait()
