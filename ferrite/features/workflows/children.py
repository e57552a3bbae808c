"""Child runs, as their parent's code sees them.

The parent queues its children in the store and sleeps. Each that ends starts the next, and the
parent is replayed once, at the join.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, Generic, TypeVar

from ferrite.contracts.envelope import Envelope, enclose
from ferrite.contracts.messages import Command, reply_type
from ferrite.contracts.options import NO_OPTIONS
from ferrite.features.workflows import transitions, values
from ferrite.features.workflows.errors import ChildFailedError
from ferrite.features.workflows.execution import Execution
from ferrite.features.workflows.journal import Call
from ferrite.features.workflows.state import Change, Entry, Group, Wait, queued_name
from ferrite.features.workflows.steps import stored_value

K = TypeVar("K")
R = TypeVar("R")

_BATCH = 500
_BATCH_BYTES = 4 * 2**20
# Seconds for which children wait for a slow iterator to fill their batch.
_PATIENCE = 0.05


@dataclass(frozen=True)
class Outcomes(Generic[K, R]):
    """What became of a fan-out's children, by position or by name, in that order."""

    results: dict[K, R] = field(default_factory=dict)
    #: The error of each that failed or was cancelled.
    failures: dict[K, str] = field(default_factory=dict)
    #: Those that were not needed, or lay behind a failure.
    skipped: list[K] = field(default_factory=list)


class After:
    """A child that needs the results of others: `make` gets them, in order, and gives a command."""

    def __init__(self, needs: str | Iterable[str], make: Callable[..., Command[Any]]) -> None:
        self.needs = (needs,) if isinstance(needs, str) else tuple(needs)
        self.make = make


class FanOut:
    def __init__(self, execution: Execution, envelope: Envelope, plan: Group) -> None:
        self._execution = execution
        self._envelope = envelope
        self._plan = plan
        self._name = plan.name
        self._replies: dict[str, Any] = {}

    async def over(self, commands: Any, labelled: bool, call: Call) -> Outcomes[int, Any]:
        """Run each command of a plain or async iterable."""
        if call.ended is None:
            group = self._open_group(self._execution.draft())
            if group is None or not group[1].sealed:
                await self._queue_all(commands, labelled, call)
            await self._execution.block(Wait("children", self._name), lambda: call.ended)
        assert call.ended is not None
        labels = sorted(call.children, key=lambda label: int(label or 0))
        outcomes = self._outcomes(call, {label: int(label or 0) for label in labels})
        if not call.ended.details["succeeded"]:
            self._fail(outcomes, len(labels))
        return outcomes

    async def _queue_all(self, commands: Any, labelled: bool, call: Call) -> None:
        batch: list[Entry] = []
        size, index = 0, -1
        async with aclosing(_with_pauses(commands)) as items:
            async for command in items:
                if command is not _PAUSE:
                    index += 1
                    if (label := str(index) if labelled else "") not in call.children:
                        batch.append(await self._entry(label, command))
                        size += len(batch[-1].value)
                if batch and (command is _PAUSE or len(batch) >= _BATCH or size >= _BATCH_BYTES):
                    await self._queue(batch, call, last=False)
                    batch, size = [], 0
                if call.ended is not None:
                    return
        await self._queue(batch, call, last=True)

    async def graph(self, nodes: Mapping[str, Any], call: Call) -> Outcomes[str, Any]:
        """Run each node once those that it needs have succeeded."""
        execution, tolerate = self._execution, self._plan.tolerate
        # Branches that do not depend on a failure go on, so the share is judged at the end.
        self._plan = replace(self._plan, stepwise=True, tolerate=1)
        while call.ended is None:
            heard, batch = call.heard, []
            for label, node in nodes.items():
                if label not in call.children:
                    needs = [call.children.get(each) for each in getattr(node, "needs", ())]
                    if all(each and "error" not in each.details for each in needs):
                        if isinstance(node, After):
                            node = node.make(*(self._result(call, each) for each in node.needs))
                        batch.append(await self._entry(label, node))
            last = not batch and all(call.children.values()) and call.heard == heard
            if batch or last:
                await self._queue(batch, call, last=last)
            await execution.block(
                Wait("children", self._name),
                lambda heard=heard: call.ended or call.heard > heard,  # type: ignore[misc]
            )
        outcomes = self._outcomes(call, {label: label for label in nodes})
        if transitions.too_many(len(outcomes.failures), len(nodes), tolerate):
            self._fail(outcomes, len(nodes))
        return outcomes

    async def _entry(self, label: str, command: Any) -> Entry:
        storage, envelope = self._execution.storage, enclose(command, NO_OPTIONS, self._envelope)
        delivery = await values.first_delivery(storage, envelope, "A fan-out")
        return Entry.holding(delivery, label, storage.clock.time())

    def _open_group(self, change: Change) -> tuple[int, Group] | None:
        groups = change.state.groups.items()
        return next(((n, g) for n, g in groups if g.name == self._name and not g.closed), None)

    async def _queue(self, batch: list[Entry], call: Call, *, last: bool) -> None:
        def edit(change: Change) -> None:
            if call.ended is not None or change.state.ending is not None:
                return
            number, group = self._open_group(change) or (
                change.state.next_number(),
                replace(self._plan, kept=len(call.children), running={}),
            )
            change.state.groups[number] = group
            by_type = defaultdict(list)
            for entry in batch:
                change.log[queued_name(number, group.queued)] = entry
                by_type[entry.details["parcel"][1]].append(entry.name)
                group.queued += 1
            for workflow, labels in by_type.items():
                change.record("queued", self._name, workflow=workflow, labels=labels)
            group.sealed = last
            transitions.join_if_decided(change, number)

        await self._execution.checkpoint(edit)

    def _result(self, call: Call, label: str) -> Any:
        entry, workflow = call.children[label], call.workflows[label]
        assert entry is not None
        if workflow not in self._replies:
            kind = values.message_type(self._execution.storage, workflow)
            if kind is None:
                self._execution.misfit(self._name, f"No class has the wire name {workflow!r}.")
            self._replies[workflow] = reply_type(kind)
        return stored_value(self._execution, entry, self._replies[workflow])

    def _outcomes(self, call: Call, keys: Mapping[str, K]) -> Outcomes[K, Any]:
        outcomes: Outcomes[K, Any] = Outcomes()
        for label, key in keys.items():
            if (entry := call.children.get(label)) is None:
                outcomes.skipped.append(key)
            elif "error" in entry.details:
                outcomes.failures[key] = entry.details["error"]
            else:
                outcomes.results[key] = self._result(call, label)
        return outcomes

    def _fail(self, outcomes: Outcomes[Any, Any], total: int) -> None:
        first = next(iter(outcomes.failures.values()), "There were too few.")
        counts = f"{len(outcomes.failures)} of {total} children of {self._name!r} failed"
        error = ChildFailedError(f"{counts}, and {len(outcomes.results)} succeeded. {first}")
        error.outcomes = outcomes
        self._execution.fail(self._name, error, final=True)


def check_graph(nodes: Mapping[str, Any]) -> None:
    needs = {label: getattr(node, "needs", ()) for label, node in nodes.items()}
    for label, others in needs.items():
        for other in others:
            if other not in nodes:
                raise ValueError(f"{label!r} needs {other!r}, which is not in the graph.")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise ValueError(f"The graph has a cycle: {' -> '.join(error.args[1])}.") from None


_PAUSE = object()


async def _with_pauses(items: Iterable[Any] | AsyncIterable[Any]) -> Any:
    """The items, with `_PAUSE` wherever an async source has kept the earlier ones waiting."""
    if not isinstance(items, AsyncIterable):
        for item in items:
            yield item
        return
    # One task for the whole source, which may hold a cancel scope across its yields.
    found: asyncio.Queue[Any] = asyncio.Queue(_BATCH)
    pump = asyncio.ensure_future(_pump(aiter(items), found))
    try:
        while not (pump.done() and found.empty()):
            if found.empty():
                await asyncio.wait([pump], timeout=_PATIENCE)
            for _ in range(found.qsize()):
                yield found.get_nowait()
            if not pump.done():
                yield _PAUSE
        pump.result()
    finally:
        pump.cancel()
        await asyncio.wait([pump])


async def _pump(source: AsyncIterator[Any], found: "asyncio.Queue[Any]") -> None:
    try:
        async for item in source:
            await found.put(item)
    finally:
        if hasattr(source, "aclose"):
            await source.aclose()
