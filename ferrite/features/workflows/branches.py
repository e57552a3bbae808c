"""Naming a workflow's calls so that each gets the same name in every replay."""

import asyncio
import itertools
import sys
from contextvars import Context, ContextVar
from typing import Any

from ferrite.features.workflows.errors import ReplayError

_branch: ContextVar["Branch | None"] = ContextVar("ferrite.branch", default=None)


class Branch:
    """One task of a workflow."""

    def __init__(self, names: "Names", parent: "Branch | None") -> None:
        self.names = names
        self.task = asyncio.current_task()
        self.parent = parent
        self.born = next(names.ticks)
        self.ended: int | None = None
        #: The last call that it named. What it sends next is named after that.
        self.anchor: str = parent.anchor if parent else ""

    def end(self, task: "asyncio.Task[Any]") -> None:
        self.ended = next(self.names.ticks)

    def follows(self, other: "Branch", tick: int) -> bool:
        """Whether what `other` did at `tick` comes before this branch's next call in any replay."""
        if other is self:
            return True
        if other.ended is None:
            return tick < self.born and self.descends_from(other)
        return other.ended < self.born or other.descends_from(self) or self.parent is None

    def descends_from(self, other: "Branch") -> bool:
        parent = self.parent
        return parent is not None and (parent is other or parent.descends_from(other))


class Names:
    def __init__(self) -> None:
        self.ticks = itertools.count()
        #: When a call was last named.
        self.latest = -1
        #: The calls that have been named and have not ended.
        self.open: set[str] = set()
        #: By failed call: the anchor of the first unnamed call that came after it.
        self.first_after: dict[str, str] = {}
        self._uses: dict[str, tuple[int, Branch, int]] = {}
        self.root = Branch(self, None)
        _branch.set(self.root)

    def branch(self) -> Branch:
        branch = _branch.get()
        if branch is None or branch.names is not self:
            branch = self.root
        task = asyncio.current_task()
        if task is not None and branch.task is not task:
            branch = Branch(self, branch)
            task.add_done_callback(branch.end, context=Context())
            _branch.set(branch)
        return branch

    def claim(self, name: str) -> str:
        """The name, with #2, #3 and so on where it is repeated."""
        branch = self.branch()
        if name in self._uses:
            count, other, tick = self._uses[name]
            if _numbered(name, count) in self.open or not branch.follows(other, tick):
                raise ReplayError(
                    f"The name {name!r} is used by two branches that run side by side, so a "
                    f"replay could swap their results. Give each its own: f'{name}-{{item}}'."
                )
        branch.anchor = self._number(name, branch)
        return branch.anchor

    def invent(self, what: str) -> str:
        """A name for a call that has none, from its place in its branch."""
        branch = self.branch()
        return self._number(f"{branch.anchor}#{what}", branch)

    def _number(self, name: str, branch: Branch) -> str:
        count = self._uses[name][0] + 1 if name in self._uses else 1
        self.latest = next(self.ticks)
        self._uses[name] = count, branch, self.latest
        numbered = _numbered(name, count)
        self.open.add(numbered)
        return numbered


def forget_cancellations(task: "asyncio.Task[Any]") -> None:
    """Before Python 3.13, a task group that fails can leave its parent counted as cancelled."""
    while sys.version_info < (3, 13) and task.cancelling():
        task.uncancel()


def _numbered(name: str, count: int) -> str:
    return name if count == 1 else f"{name}#{count}"
