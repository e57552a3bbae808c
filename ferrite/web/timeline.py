"""A run's history as bars on one time axis: a wait and its end make one bar."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ferrite.admin import RunDetail
from ferrite.contracts.runs import HistoryEntry
from ferrite.features.workflows.state import FINISHED

#: What each kind of entry that opens a bar is called.
_OPENS = {"sleep": "sleep", "wait": "wait", "approval": "approval", "queued": "children"}
_CLOSES = ("woke", "received", "decided", "joined", "timed out")
_BAD = ("failed", "attempt failed", "timed out", "refused")
_SHOWN = ("error", "reason", "label", "approver", "approved", "comment", "until", "retry_at")


@dataclass
class Bar:
    kind: str
    name: str
    start: datetime
    #: None while it lasts.
    end: datetime | None
    #: The status whose colour it takes.
    tone: str
    value: Any = None
    notes: dict[str, Any] = field(default_factory=dict)
    #: A child's run.
    run: str | None = None
    #: Of the axis, in percent.
    left: float = 0
    width: float = 0


def timeline(run: RunDetail, now: datetime) -> list[Bar]:
    bars: list[Bar] = []
    lasting: dict[str, Bar] = {}
    for entry in run.history:
        if entry.kind in _CLOSES and (bar := lasting.pop(entry.name, None)):
            bar.end, bar.value = entry.at, entry.value
            bar.tone = "failed" if _went_wrong(entry) else "completed"
            bar.notes = {"outcome": entry.kind} if entry.kind in _BAD else _notes(entry)
        elif entry.kind in _OPENS:
            if entry.name not in lasting:  # A long fan-out is queued in parts.
                bar = Bar(_OPENS[entry.kind], entry.name, entry.at, None, "waiting")
                bar.notes, lasting[entry.name] = _notes(entry), bar
                bars.append(bar)
        elif entry.kind not in ("undone", "released"):  # The step that undoes has its own bar.
            bars.append(_finished(entry))
            if entry.kind == "undoing" or (entry.kind == "failed" and not entry.name):
                for bar in lasting.values():
                    bar.end, bar.tone, bar.notes = entry.at, "cancelled", {"outcome": "abandoned"}
                lasting.clear()
    last = run.updated_at if run.status in FINISHED else now
    whole = max((last - run.created_at).total_seconds(), 0.001)
    for bar in bars:
        # The least width keeps a moment visible, and the most offset keeps it on the axis.
        bar.left = round(
            min(max((bar.start - run.created_at).total_seconds() / whole, 0), 0.99) * 100, 2
        )
        length = ((bar.end or last) - bar.start).total_seconds() / whole * 100
        bar.width = round(min(max(length, 1), 100 - bar.left), 2)
    return bars


def _finished(entry: HistoryEntry) -> Bar:
    began = entry.details.get("began")
    tone = "completed" if entry.kind in ("step", "child", "completed", "vote") else "cancelled"
    start = datetime.fromisoformat(began) if began else entry.at
    return Bar(
        entry.kind,
        entry.name,
        start,
        entry.at,
        "failed" if _went_wrong(entry) else tone,
        entry.value,
        _notes(entry),
        entry.details.get("run"),
    )


def _went_wrong(entry: HistoryEntry) -> bool:
    refused = False in (entry.details.get("approved"), entry.details.get("succeeded"))
    return entry.kind in _BAD or "error" in entry.details or refused


def _notes(entry: HistoryEntry) -> dict[str, Any]:
    return {name: entry.details[name] for name in _SHOWN if entry.details.get(name, "") != ""}
