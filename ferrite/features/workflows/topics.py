"""Topics: where published events meet the runs that wait for their key.

An event is kept for the retention period, so a run that began before it and listens only later
still hears it. Each change saves the topic's own record, so an event and a listener that arrive
together cannot miss each other.
"""

from collections.abc import Sequence
from hashlib import blake2b

from ferrite.contracts.errors import ConflictError, LeaseLostError
from ferrite.contracts.ids import new_id
from ferrite.contracts.messages import wire_names
from ferrite.contracts.options import identifier
from ferrite.contracts.writes import SaveRecord, Write
from ferrite.durability.records import Record, read_record
from ferrite.features.workflows.notes import note
from ferrite.features.workflows.state import Entry
from ferrite.features.workflows.storage import SQL, Storage

KINDS = ("listen", "unlisten", "event")
_TOPIC, _LISTENER, _EVENT = "run.topic", "run.listener", "run.event"


def topic_of(kind: type, key: object) -> str:
    # The oldest name, since runs that began before a rename are still listening.
    text = f"{wire_names(kind)[-1]} {identifier(key, 'key')}"
    return blake2b(text.encode(), digest_size=16).hexdigest()


async def update(storage: Storage, topic: str, notes: Sequence[Entry], also: list[Write]) -> None:
    while True:
        try:
            return await storage.outbox.write([*await _writes(storage, topic, notes), *also])
        except LeaseLostError:
            raise
        except ConflictError:
            continue


async def _writes(storage: Storage, topic: str, notes: Sequence[Entry]) -> list[Write]:
    async def under(kind: str, first: str = "") -> list[Record]:
        rows = await storage.store.fetch(SQL.under, kind, f"{topic} {first}", f"{topic}!")
        return list(map(Record._make, rows))

    record, now = await read_record(storage.store, _TOPIC, topic), storage.clock.time()
    expiry = now + storage.retention
    writes: list[Write] = [
        SaveRecord(_TOPIC, topic, record.version if record else 0, "", b"", expiry)
    ]
    events = [each for each in notes if each.kind == "event"]
    changes = {f"{topic} {each.details['nonce']}": each for each in notes if each.kind != "event"}
    listeners = (
        {each.id: each.body.decode() for each in await under(_LISTENER) if each.status}
        if events
        else {}
    )
    since = [each.details["since"] for each in changes.values() if each.kind == "listen"]
    kept = [Entry.unpack(r.body) for r in await under(_EVENT, _time(min(since)))] if since else []
    for id, asked in changes.items():
        known = await read_record(storage.store, _LISTENER, id)
        version = known.version if known else 0
        if asked.kind == "unlisten":
            listeners.pop(id, None)
            writes.append(SaveRecord(_LISTENER, id, version, "", b"", now))
        else:
            run = listeners[id] = asked.details["run"]
            writes.append(SaveRecord(_LISTENER, id, version, "listening", run.encode()))
            missed = [each for each in kept if each.at >= asked.details["since"]]
            writes += [_tell(run, topic, each) for each in missed]
    for event in events:
        id, body = f"{topic} {_time(now)} {new_id()}", event._replace(at=now).pack()
        writes.append(SaveRecord(_EVENT, id, 0, "", body, expiry))
        writes += [_tell(run, topic, event) for run in listeners.values()]
    return writes


def _tell(run: str, topic: str, event: Entry) -> Write:
    return note("heard", run, event.value, topic=topic, **event.details)


def _time(at: float) -> str:
    return f"{at:020.6f}"
