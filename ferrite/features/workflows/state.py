"""What the store holds of a run: one versioned record, and a log.

Every write to the log also saves the record, so a writer that saw version n knows all that has
happened, or gets a conflict. That is why no signal can slip past a run that is being suspended.
"""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, cast

from pydantic import TypeAdapter, with_config
from pydantic_core import from_json, to_json

from ferrite.contracts.envelope import Envelope
from ferrite.contracts.runs import RunStatus
from ferrite.contracts.writes import AppendEntry, NewDelivery, Parcel, SaveRecord, Settlement, Write
from ferrite.features.workflows.raised import Raised

KIND = "run"
FINISHED = ("completed", "failed", "cancelled")
Usage = dict[str, int | float]

# The log holds four series, told apart by name so that each is read as one range.
COMMAND = "command"


def history_name(version: int, index: int = 0) -> str:
    return f"h{version:010}.{index:06}"


def frame_name(index: int) -> str:
    return f"p{index:012}"


def queued_name(group: int, index: int) -> str:
    return f"q{group}.{index:09}"


@dataclass
class Child:
    label: str
    #: How much of its usage the parent has counted.
    usage: Usage = field(default_factory=dict)


@dataclass
class Group:
    """A fan-out under way. It is joined from these counts alone, with no replay of the parent."""

    name: str
    concurrency: int
    #: How many must succeed; None for all but the tolerated share.
    need: int | None = None
    tolerate: float = 0.0
    #: Whether the parent wakes for each child's end, since others depend on it.
    stepwise: bool = False
    deadline: float | None = None
    #: Successes that an earlier try of this fan-out left.
    kept: int = 0
    queued: int = 0
    started: int = 0
    succeeded: int = 0
    failed: int = 0
    #: No more children will be queued.
    sealed: bool = False
    #: It is decided or abandoned, and stays only until its children have stopped.
    closed: bool = False
    running: dict[str, Child] = field(default_factory=dict)


@dataclass
class Poll:
    """An approval that is open."""

    name: str
    approvers: list[str]
    need: int
    until: float
    voted: list[str] = field(default_factory=list)


@dataclass
class Ending:
    """Why a run is being undone, or has been."""

    status: Literal["failed", "cancelled"]
    reason: str = ""
    error: Raised | None = None


@dataclass
class Wait:
    kind: str
    name: str
    until: float | None = None
    #: The names of the signals that end it.
    signals: tuple[str, ...] = ()


@with_config(cache_strings="keys")  # Or the nonces of thousands of sleeping runs stay in memory.
@dataclass
class State:
    workflow: str
    #: Tells this run from an earlier one that had its id, and has been pruned.
    nonce: str
    created_at: float
    #: Its delivery, once that has written anything.
    seq: int | None = None
    parent: str | None = None
    deadline: float | None = None
    #: Numbers its signals, groups and polls.
    counter: int = 0
    frames: int = 0
    #: Since it began, or was last retried.
    suspensions: int = 0
    waits: list[Wait] = field(default_factory=list)
    groups: dict[int, Group] = field(default_factory=dict)
    polls: dict[int, Poll] = field(default_factory=dict)
    topics: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=dict)
    soft: Usage = field(default_factory=dict)
    hard: Usage = field(default_factory=dict)
    ending: Ending | None = None
    #: What stopped it where it stood, with nothing more undone.
    halted: Raised | None = None
    #: JSON text.
    result: str | None = None

    def next_number(self) -> int:
        self.counter += 1
        return self.counter

    def digest(self, *parts: object) -> str:
        """Text that is the same for these parts throughout this run, and differs in any other."""
        return blake2b(repr((self.nonce, parts)).encode(), digest_size=16).hexdigest()


_STATE = TypeAdapter(State)


class Snapshot(NamedTuple):
    id: str
    version: int
    status: RunStatus
    body: bytes
    updated_at: float

    def state(self) -> State:
        return _STATE.validate_json(self.body)


class Entry(NamedTuple):
    kind: str
    name: str
    at: float
    details: dict[str, Any]
    value: bytes = b""

    def pack(self) -> bytes:
        return b"%b\n%b" % (to_json(self[:4]), self.value)

    @staticmethod
    def unpack(body: bytes) -> "Entry":
        head, _, value = body.partition(b"\n")
        return Entry._make((*from_json(head), value))

    @staticmethod
    def holding(delivery: NewDelivery, name: str, at: float) -> "Entry":
        """A delivery that is to be made later, or again."""
        parcel = delivery.parcel
        details = {"parcel": (*parcel[:3], "", *parcel[4:6]), "target": delivery[1:4]}
        return Entry("started", name, at, details, parcel.body)

    def delivery(self, id: str) -> NewDelivery:
        parcel = Parcel(*self.details["parcel"])._replace(message_id=id, body=self.value)
        return NewDelivery(parcel, *self.details["target"])


class Change:
    """One commit to one run, being put together."""

    def __init__(self, id: str, version: int, status: str, state: State, now: float) -> None:
        self.id = id
        self.version = version
        self.status = cast(RunStatus, status)
        self.state = state
        self.now = now
        self.history: list[Entry] = []
        #: The rest of the log, by name.
        self.log: dict[str, Entry] = {}
        self.writes: list[Write] = []
        self.envelopes: list[Envelope] = []
        self.wakes = False

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    def record(self, kind: str, name: str = "", value: bytes = b"", **details: Any) -> None:
        self.history.append(Entry(kind, name, self.now, details, value))

    def wake(self) -> None:
        """Have the run's delivery go now, if it is waiting for its time."""
        if self.state.seq is not None and not self.wakes:
            self.wakes = True
            self.writes.append(Settlement(self.state.seq, 0, "wake"))
        if self.status == "waiting":
            self.status, self.state.waits = "running", []

    def seal(self, retention: float) -> tuple[Snapshot, list[Write]]:
        """The run as it will be, and the writes that make it so."""
        id, version = self.id, self.version + 1
        body = _STATE.dump_json(self.state, exclude_defaults=True)
        expires_at = self.now + retention if self.finished else None
        writes: list[Write] = [SaveRecord(KIND, id, self.version, self.status, body, expires_at)]
        for index, entry in enumerate(self.history):
            writes.append(AppendEntry(KIND, id, history_name(version, index), entry.pack()))
        for name, entry in self.log.items():
            writes.append(AppendEntry(KIND, id, name, entry.pack()))
        return Snapshot(id, version, self.status, body, self.now), writes + self.writes
