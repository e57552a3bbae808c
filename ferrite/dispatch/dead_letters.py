"""`host.dead_letters`: one list over the dead letters in memory and in a store."""

import builtins
from typing import TypedDict, Unpack

from ferrite.contracts.dead_letters import DeadLetter, DeadLetterFilter
from ferrite.contracts.errors import NotFoundError
from ferrite.dispatch.dispatcher import Dispatcher
from ferrite.dispatch.outbox import DeadLetterShelf


class Where(TypedDict, total=False):
    message_id: str | None
    message_type: str | None
    destination: str | None
    queue: str | None
    error_type: str | None


class DeadLetters:
    def __init__(self, dispatcher: Dispatcher, shelf: DeadLetterShelf | None = None) -> None:
        self._dispatcher = dispatcher
        self._local = dispatcher.local
        self._shelf = shelf

    async def list(
        self, *, after: str | None = None, limit: int = 1_000, **where: Unpack[Where]
    ) -> builtins.list[DeadLetter]:
        """One page, oldest first. `after` is the last id of the page before."""
        if limit < 1:
            raise ValueError(f"limit must be 1 or more, not {limit}.")
        wanted = DeadLetterFilter(**where)
        in_memory = self._in_memory(wanted)
        if after is not None and not after.isdecimal():  # Stored ids are numbers.
            return [letter for letter in in_memory if letter.id > after][:limit]
        stored = await self._shelf.list(wanted, after, limit) if self._shelf else ()
        return [*stored, *in_memory][:limit]

    async def get(self, id: str) -> DeadLetter:
        wanted = _one(id)
        found = self._in_memory(wanted)
        if not found and self._shelf:
            found += await self._shelf.list(wanted, None, 1)
        _require(len(found), id)
        return found[0]

    async def replay(self, id: str) -> None:
        """Deliver it again, with fresh attempts and no expiry."""
        _require(await self._replay(_one(id)), id)

    async def discard(self, id: str) -> None:
        """Delete it, which lets the messages behind its key go on."""
        _require(await self._discard(_one(id)), id)

    async def replay_all(self, **where: Unpack[Where]) -> int:
        """Replay all that match, and return how many did."""
        return await self._replay(DeadLetterFilter(**where))

    async def discard_all(self, **where: Unpack[Where]) -> int:
        """Discard all that match, and return how many did."""
        return await self._discard(DeadLetterFilter(**where))

    async def _replay(self, wanted: DeadLetterFilter) -> int:
        self._dispatcher.require_running()
        letters = self._in_memory(wanted)
        for letter in letters:
            self._local.replay(letter.id)
        return len(letters) + (await self._shelf.replay(wanted) if self._shelf else 0)

    async def _discard(self, wanted: DeadLetterFilter) -> int:
        letters = self._in_memory(wanted)
        for letter in letters:
            self._local.discard(letter.id)
        return len(letters) + (await self._shelf.discard(wanted) if self._shelf else 0)

    def _in_memory(self, wanted: DeadLetterFilter) -> builtins.list[DeadLetter]:
        return [letter for letter, _ in self._local.dead.values() if wanted.matches(letter)]


def _one(id: object) -> DeadLetterFilter:
    # str() also keeps a None from matching everything.
    return DeadLetterFilter(id=str(id))


def _require(found: int, id: str) -> None:
    if not found:
        raise NotFoundError(
            f"No dead letter has the id {id!r}. It may have been replayed or discarded; "
            "dead_letters.list() gives the current ids."
        )
