"""`admin.dead_letters`."""

import asyncio
import builtins
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import fields
from typing import Any, Unpack

from ferrite.admin.masking import Masker
from ferrite.admin.source import SQL, Source, checked_limit, paged
from ferrite.admin.views import Cause, Letter, Page
from ferrite.contracts.dead_letters import DeadLetter, DeadLetterFilter
from ferrite.contracts.errors import NotFoundError
from ferrite.dispatch.dead_letters import Where

Progress = Callable[[int], object]
_Group = tuple[str, str, str, str]
_GROUPED_BY = ("error_type", "message_type", "destination", "queue")


class DeadLetterAdmin:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._letters = source.host.dead_letters

    async def _groups(self) -> tuple[Counter[_Group], dict[_Group, str]]:
        """Each cause's count, and its newest letter's id."""
        counts: Counter[_Group] = Counter()
        newest: dict[_Group, str] = {}
        for error_type, kind, destination, queue, count, seq in await self._source.fetch(
            SQL.causes
        ):
            group = (error_type, kind, destination, queue)
            counts[group], newest[group] = count, str(seq)
        for letter, _ in self._source.dispatcher.local.dead.values():
            group = (letter.error_type, letter.message_type, letter.destination, letter.queue)
            counts[group] += 1
            newest[group] = letter.id
        return counts, newest

    async def causes(self, *, limit: int = 100) -> builtins.list[Cause]:
        """The dead letters grouped by cause, the largest group first."""
        counts, newest = await self._groups()
        causes = []
        for group, count in counts.most_common(checked_limit(limit)):
            with suppress(NotFoundError):  # Someone is replaying or discarding this group.
                last = await self.show(newest[group])
                causes.append(Cause(*group, count, last.id, last.failed_at, last.error))
        return causes

    async def by_queue(self) -> Counter[str]:
        found: Counter[str] = Counter()
        for (*_, queue), count in (await self._groups())[0].items():
            found[queue] += count
        return found

    async def count(self, **where: Unpack[Where]) -> int:
        if where.get("message_id") is not None:
            return len(await self._letters.list(**where))
        wanted = [getattr(DeadLetterFilter(**where), name) for name in _GROUPED_BY]
        return sum(
            count
            for group, count in (await self._groups())[0].items()
            if all(want in (None, have) for want, have in zip(wanted, group, strict=True))
        )

    async def list(
        self, *, after: str | None = None, limit: int = 50, **where: Unpack[Where]
    ) -> Page[Letter]:
        """Oldest first."""
        found = await self._letters.list(after=after, limit=checked_limit(limit) + 1, **where)
        return paged(found, limit, self._masked, lambda letter: letter.id)

    async def show(self, id: str) -> Letter:
        return self._masked(await self._letters.get(id))

    async def replay(self, id: str) -> None:
        await self._letters.replay(id)

    async def discard(self, id: str) -> None:
        await self._letters.discard(id)

    async def replay_all(self, *, progress: Progress | None = None, **where: Unpack[Where]) -> int:
        """Gives how many matched. `progress` is told, now and then, how many are done so far."""
        return await self._watched(self._letters.replay_all(**where), progress, where)

    async def discard_all(self, *, progress: Progress | None = None, **where: Unpack[Where]) -> int:
        """Gives how many matched. `progress` is told, now and then, how many are done so far."""
        return await self._watched(self._letters.discard_all(**where), progress, where)

    async def _watched(
        self, work: Coroutine[Any, Any, int], progress: Progress | None, where: Where
    ) -> int:
        if progress is None:
            return await work
        total = await self.count(**where)
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=1))[0]:
                progress(max(0, total - await self.count(**where)))
        finally:
            task.cancel()
            await asyncio.wait([task])
        progress(task.result())
        return task.result()

    def _masked(self, letter: DeadLetter) -> Letter:
        unread = letter.message is None
        masker = Masker(unread and self._source.message_type(letter.message_type))
        # The values come before any text, which may quote their secrets.
        masked = {
            "payload": masker.body(letter.body, letter.message),
            "headers": masker.value(letter.headers),
            "key": letter.key and masker.text(letter.key),
            "error": masker.text(letter.error),
            "traceback": masker.text(letter.traceback),
        }
        shown = vars(letter) | masked
        return Letter(**{each.name: shown[each.name] for each in fields(Letter)})
