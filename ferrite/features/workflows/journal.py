"""A run's history, indexed for replay."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ferrite.features.workflows.state import Entry

#: For each kind of entry that is about one named call, the kind of that call.
_CALLS = {
    "step": "step",
    "failed": "step",
    "sleep": "sleep",
    "woke": "sleep",
    "wait": "wait",
    "received": "wait",
    "queued": "fan-out",
    "child": "fan-out",
    "joined": "fan-out",
    "approval": "approval",
    "vote": "approval",
    "decided": "approval",
    "timed out": None,
    "released": None,
    "undone": None,
}


@dataclass(slots=True)
class Call:
    """What is known of one named call on the flow."""

    kind: str | None = None
    #: The place in the history of its first entry.
    first: int = 0
    #: The entry that set its time limit.
    begun: Entry | None = None
    #: The same, even if that try has been given up.
    last_begun: Entry | None = None
    #: The entry that holds its outcome.
    ended: Entry | None = None
    #: An outcome that failed an attempt, and so was given up for another try.
    released: Entry | None = None
    #: A step's failures under its own retry rule.
    failures: list[Entry] = field(default_factory=list)
    #: How often it was undone and the run then retried.
    generation: int = 0
    votes: list[Entry] = field(default_factory=list)
    #: A fan-out's children by label, with their outcomes once they have any.
    children: dict[str, Entry | None] = field(default_factory=dict)
    #: The wire name of each one's command.
    workflows: dict[str, str] = field(default_factory=dict)
    #: How many of them have ended.
    heard: int = 0


class Journal:
    def __init__(self) -> None:
        self.calls: dict[str, Call] = defaultdict(Call)
        #: The signals that no wait has taken, by name and topic, and then by number.
        self.mail: dict[tuple[str, str | None], dict[int, Entry]] = defaultdict(dict)
        #: The calls that have an undo yet to run, in the order that they finished.
        self.to_undo: dict[str, None] = {}
        self._undone: list[str] = []
        self._heard: set[str | int] = set()
        self._length = 0
        # By what they do: the stored unnamed calls that this pass must come to, and has not yet.
        self._ahead: dict[str, dict[str, Call]] = defaultdict(dict)
        self._reached: set[str] = set()

    def stored_as(self, name: str, what: str, failure: str) -> str:
        """The name of an unnamed call that comes just after a branch's failure.

        A task group's body is cut short at another call in each pass, and that call names this.
        """
        if not self.calls[name].ended:
            for stored, call in self._ahead[what].items():
                if call.ended and call.ended.details.get("after") == failure:
                    return stored
        return name

    def reach(self, name: str, what: str) -> str | None:
        """Come to an unnamed call. If it is new, gives a stored one like it that was skipped."""
        self._reached.add(name)
        self._ahead[what].pop(name, None)
        return None if self.calls[name].ended else next(iter(self._ahead[what]), None)

    def absorb(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            details = entry.details
            self._length += 1
            if entry.kind in _CALLS:
                self._about_call(self.calls[entry.name], entry)
            elif entry.kind == "signal":
                # A retried run listens anew, and is told again of the events that were kept.
                if (event := details.get("event", details["number"])) not in self._heard:
                    self._heard.add(event)
                    self.mail[entry.name, details.get("topic")][details["number"]] = entry
            elif entry.kind == "retried" and details["afresh"]:
                self._start_over()
            if entry.kind in ("received", "refused"):
                del self.mail[details["signal"], details.get("topic")][details["number"]]

    def _about_call(self, call: Call, entry: Entry) -> None:
        kind, details = entry.kind, entry.details
        call.kind, call.first = _CALLS[kind] or call.kind, call.first or self._length
        if kind in ("sleep", "wait", "approval"):
            call.begun = call.last_begun = entry
        elif kind == "failed" and "retry_at" in details:
            call.failures.append(entry)
        elif kind == "vote":
            call.votes.append(entry)
        elif kind == "queued":
            call.children |= dict.fromkeys(details["labels"])
            call.workflows |= dict.fromkeys(details["labels"], details["workflow"])
        elif kind == "child":
            call.children[details["label"]] = entry
            call.heard += 1
        elif kind == "released":
            call.released, call.ended = call.ended, None
            self._forget_failures(call)
        elif kind == "undone":
            del self.to_undo[entry.name]
            self._undone.append(entry.name)
        else:
            call.ended = entry
            if details.get("undo"):
                self.to_undo[entry.name] = None
            if "unnamed" in details and entry.name not in self._reached:
                self._ahead[details["unnamed"]][entry.name] = call

    def _open_path(self, call: Call) -> None:
        """A call that runs again may end otherwise, so what followed it need not come again."""
        for ahead in self._ahead.values():
            while ahead and next(reversed(ahead.values())).first > call.first:
                ahead.popitem()

    def _forget_failures(self, call: Call) -> None:
        self._open_path(call)
        call.begun, call.failures = None, []
        call.children = {k: e for k, e in call.children.items() if e and "error" not in e.details}

    def _start_over(self) -> None:
        """A retried run does again what was undone, and what was abandoned when it failed."""
        for name in self._undone:
            self._open_path(self.calls[name])
            self.calls[name] = Call(generation=self.calls[name].generation + 1)
            self.calls.pop(undo_name(name), None)
        self._undone.clear()
        for call in self.calls.values():
            if call.ended is None and call.kind in ("fan-out", "approval", "step"):
                self._forget_failures(call)


def undo_name(name: str) -> str:
    return f"{name}#undo"
