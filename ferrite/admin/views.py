"""What the admin API returns: plain values, with secrets masked, that pydantic can dump as JSON."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from ferrite.contracts.dead_letters import LetterHead
from ferrite.contracts.runs import HistoryEntry, RunStatus
from ferrite.features.workflows.workflows import Waiting

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    #: Pass it as `after` for the next page. None on the last.
    next: str | None


@dataclass(frozen=True)
class Minute:
    start: datetime
    handled: int
    #: Failed attempts, whether they were retried or not.
    failed: int
    #: None if no host was there to count it.
    backlog: int | None


@dataclass(frozen=True)
class QueueInfo:
    name: str
    #: Whether its work is stored. If not, its figures are of this host's memory alone.
    durable: bool
    paused: bool
    #: Deliveries that are due and not finished.
    backlog: int
    #: How long the first of them has been due, in seconds.
    oldest_age: float | None
    #: Of the backlog: claimed by a host, at its last heartbeat.
    running: int
    #: Of the backlog: waiting for an earlier delivery with the same key.
    behind_keys: int
    #: Of the backlog: waiting for a slot of a rate or concurrency limit.
    limited: int
    #: Of the backlog: ready, for a handler or route that no live host has.
    unserved: int
    retrying: int
    #: Delayed, put off or asleep.
    scheduled: int
    dead_letters: int
    #: How many live hosts consume it.
    hosts: int
    #: Handled per second, over the last five minutes.
    rate: float
    #: The last hour, oldest first. The last minute is still under way.
    history: list[Minute]


@dataclass(frozen=True)
class HostInfo:
    id: str
    #: The machine's name.
    name: str
    pid: int
    started_at: datetime
    seen_at: datetime
    #: What it consumes. Both are empty for a host that only produces.
    queues: list[str]
    addresses: list[str]
    #: These three are by queue, and the last two count from the host's start.
    running: dict[str, int]
    handled: dict[str, int]
    failed: dict[str, int]


@dataclass(frozen=True)
class Status:
    #: The store's time.
    at: datetime
    backlog: int
    oldest_age: float | None
    retrying: int
    scheduled: int
    dead_letters: int
    #: Only the soonest 100,000 timers are counted. True if there are more, which makes
    #: `backlog`, `retrying` and `scheduled` lower bounds.
    capped: bool
    #: What needs a person, a sentence each.
    problems: list[str]
    queues: list[QueueInfo]
    hosts: list[HostInfo]


@dataclass(frozen=True)
class Cause:
    """The dead letters of one message type that one destination failed with one kind of error."""

    error_type: str
    message_type: str
    destination: str
    queue: str
    count: int
    #: These are of the newest letter.
    latest_id: str
    latest_at: datetime
    latest_error: str


@dataclass(frozen=True)
class Letter(LetterHead):
    traceback: str
    headers: dict[str, Any]
    payload: Any


@dataclass(frozen=True)
class ScheduledInfo:
    #: The message's id. An event is listed once for each subscriber.
    id: str
    message_type: str
    destination: str
    due_at: datetime
    payload: Any


@dataclass(frozen=True)
class SubscriptionInfo:
    address: str
    message_type: str
    destination: str
    queue: str
    #: Whether the address is made of an alias.
    former: bool
    #: When a host last declared it.
    seen_at: datetime
    #: How many live hosts consume it.
    hosts: int


@dataclass(frozen=True)
class SagaInfo:
    name: str
    id: str
    #: "active" or "completed".
    status: str
    #: How many times it has been saved.
    version: int
    updated_at: datetime
    state: Any


@dataclass(frozen=True)
class RunSummary:
    id: str
    #: The wire name of its command.
    workflow: str
    status: RunStatus
    created_at: datetime
    updated_at: datetime
    parent: str | None
    waiting_for: list[Waiting]
    #: Of a failed run. The error's text is in `RunDetail`, since masking it takes the history.
    error_type: str | None


@dataclass(frozen=True)
class RunDetail(RunSummary):
    deadline: datetime | None
    usage: dict[str, float]
    result: Any
    #: Why it failed or was cancelled.
    error: str | None
    #: Oldest first. The first entry's value is the command.
    history: list[HistoryEntry]
