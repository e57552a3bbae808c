"""`admin.runs`: the runs of workflows."""

from dataclasses import replace
from functools import cache
from typing import Any, cast

from pydantic_core import to_json

from ferrite.admin.masking import Masker
from ferrite.admin.source import Source, checked_limit, paged
from ferrite.admin.views import Page, RunDetail, RunSummary
from ferrite.contracts.messages import reply_type
from ferrite.contracts.runs import HistoryEntry, RunStatus
from ferrite.features.workflows.approvals import Ballot
from ferrite.features.workflows.workflows import RunInfo

#: The entries whose value is a signal, with the signal's name or a `signal` detail.
_SIGNALS = ("signal", "received")
_QUOTING = ("error", "reason", "comment")


class RunAdmin:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._host = source.host

    async def list(
        self, *, status: str | None = None, after: str | None = None, limit: int = 50
    ) -> Page[RunSummary]:
        """In the order of their ids."""
        more, wanted = checked_limit(limit) + 1, cast(RunStatus | None, status)
        if self._source.durability is None:
            return Page([], None)
        found = await self._host.workflows.list(status=wanted, after=after, limit=more)
        return paged(found, limit, _summary, lambda run: run.id)

    async def show(self, id: str) -> RunDetail:
        run, entries = await self._host.workflows.get(id), await self._host.bus.run(id).history()
        named = cache(self._source.message_type)

        def reply_of(workflow: str) -> Any:
            return (command := named(workflow)) and reply_type(command)

        def kind_of(entry: HistoryEntry) -> Any:
            if entry.kind in _SIGNALS:
                return named(entry.details.get("signal", entry.name))
            return named(run.workflow) if entry.kind == "started" else None

        # Values are stored with no class, so they go by these, and by what their entries hide.
        children = {each.details["workflow"] for each in entries if each.kind == "queued"}
        kinds = {*map(kind_of, entries), *map(reply_of, {run.workflow, *children})}
        masker = Masker(*kinds, hidden=(n for e in entries for n in e.details.get("hidden", ())))

        def masked(value: Any, kind: Any) -> Any:
            decoded = self._source.decoded(to_json(value), kind) if kind else None
            return masker.value(value if decoded is None else decoded)

        def scrubbed(details: dict[str, Any]) -> dict[str, Any]:
            texts = {name: masker.text(details[name]) for name in _QUOTING if name in details}
            return details | texts

        # All values come before any text, which may quote a secret of any of them.
        # A failure's value is the exception, whose arguments may quote anything.
        values = [None if "error" in e.details else masked(e.value, kind_of(e)) for e in entries]
        result = masked(run.result, reply_of(run.workflow))
        history = [
            replace(entry, value=value, details=scrubbed(entry.details))
            for entry, value in zip(entries, values, strict=True)
        ]
        return RunDetail(
            **vars(_summary(run)),
            deadline=run.deadline,
            usage=run.usage,
            result=result,
            error=run.error and masker.text(run.error),
            history=history,
        )

    async def signal(self, id: str, name: str, json: str | bytes) -> None:
        """Send a run the signal with this wire name and JSON text."""
        await self._host.workflows.signal(id, name, json)

    async def cancel(self, id: str, reason: str = "") -> None:
        """Have a host undo the run's finished steps, and end it."""
        await self._host.bus.run(id).cancel(reason)

    async def retry(self, id: str) -> None:
        """Go on with a failed run."""
        await self._host.bus.run(id).retry()

    async def check(self, token: str) -> Ballot:
        """What an approval token is for, without using it."""
        return await self._host.workflows.check(token)

    async def redeem(self, token: str, *, approved: bool, comment: str = "") -> Ballot:
        return await self._host.workflows.redeem(token, approved=approved, comment=comment)


def _summary(run: RunInfo) -> RunSummary:
    return RunSummary(
        id=run.id,
        workflow=run.workflow,
        status=run.status,
        created_at=run.created_at,
        updated_at=run.updated_at,
        parent=run.parent,
        waiting_for=list(run.waiting_for),
        error_type=run.error.partition(":")[0] if run.error and run.status == "failed" else None,
    )
