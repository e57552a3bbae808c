"""The changes that a store applies, all or none, in one commit."""

from typing import Literal, NamedTuple

from ferrite.contracts.dead_letters import Failure


class Parcel(NamedTuple):
    """An encoded message."""

    message_id: str
    #: The wire name.
    type: str
    #: JSON text: content type, lineage and headers. See `ferrite.durability.parcels`.
    meta: str
    body: bytes
    key: str | None = None
    priority: int = 0
    #: Seconds since the epoch, as are all times in a store.
    expires_at: float | None = None


class NewDelivery(NamedTuple):
    """One message for one destination."""

    parcel: Parcel
    #: What a host names to claim it: one wire name for one handler, or one route.
    address: str
    destination: str
    queue: str
    due_at: float | None = None
    #: Names the delivery in the inbox. If the inbox has it already, nothing is added.
    receipt: bytes | None = None
    #: Stores it as claimed by the writer, with fence 1, to run with no claim query.
    leased: bool = False


class Settlement(NamedTuple):
    """What becomes of a claimed delivery. Raises `LeaseLostError` if the fence has moved on."""

    seq: int
    fence: int
    #: done: delete it. hold: only check the fence. retry: a failed attempt, due again at `due_at`.
    #: put_off and park: due again, with no attempt used; parked work counts as settled meanwhile.
    #: dead: a dead letter that keeps its key. dead_free: one that lets the key go.
    #: accuse: count a crash against it in advance, which any other settlement clears.
    #: acquit: hold, and clear its crashes and its expiry, since it has got further.
    #: wake: from anyone, with no fence: make it ready now if it is between attempts.
    action: Literal[
        "done", "hold", "retry", "put_off", "park", "dead", "dead_free", "accuse", "acquit", "wake"
    ]
    due_at: float | None = None
    failure: Failure | None = None


class SaveRecord(NamedTuple):
    """A feature's state. Raises `ConflictError` unless the stored version is `version`."""

    kind: str
    id: str
    #: The version that was read; 0 for a record that did not exist. It is stored plus one.
    version: int
    status: str
    body: bytes
    #: When pruning may remove the record and its log.
    expires_at: float | None = None


class AppendEntry(NamedTuple):
    """An entry in a record's log. Raises `ConflictError` if the log has one of that name."""

    kind: str
    id: str
    name: str
    body: bytes


class FanOut(NamedTuple):
    """Raises `StaleSubscriptionsError` unless the store's subscriptions are at this version."""

    version: int


Write = NewDelivery | Settlement | SaveRecord | AppendEntry | FanOut
