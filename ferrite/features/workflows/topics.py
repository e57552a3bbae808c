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
    record, now = await read_record(storage.store, _TOPIC, topic), storage.clock.time()
    expiry, version = now + storage.retention, record.version if record else 0
    writes: list[Write] = [SaveRecord(_TOPIC, topic, version, "", b"", expiry)]
    events = [each for each in notes if each.kind == "event"]
    stored = await _under(storage, _LISTENER, topic) if events else []
    listeners = {each.id: Entry.unpack(each.body) for each in stored}
    requests = sorted((each for each in notes if each.kind != "event"), key=_turn)
    for id, asked in {f"{topic} {each.details['nonce']}": each for each in requests}.items():
        known = await read_record(storage.store, _LISTENER, id)
        if known and _turn(Entry.unpack(known.body)) > _turn(asked):
            continue  # It was overtaken.
        listeners[id], version = asked, known.version if known else 0
        until = None if asked.kind == "listen" else expiry
        writes.append(SaveRecord(_LISTENER, id, version, asked.kind, asked.pack(), until))
        if asked.kind == "listen":
            missed = await _under(storage, _EVENT, topic, _time(asked.details["since"]))
            writes += [_tell(asked, Entry.unpack(each.body)) for each in missed]
    for event in events:
        id = f"{topic} {_time(now)} {new_id()}"
        writes.append(SaveRecord(_EVENT, id, 0, "", event.pack(), expiry))
        writes += [_tell(each, event) for each in listeners.values() if each.kind == "listen"]
    return writes


async def _under(storage: Storage, kind: str, topic: str, first: str = "") -> list[Record]:
    rows = await storage.store.fetch(SQL.under, kind, f"{topic} {first}", f"{topic}!")
    return list(map(Record._make, rows))


def _turn(request: Entry) -> int:
    version: int = request.details["version"]
    return version


def _tell(listener: Entry, event: Entry) -> Write:
    return note("heard", listener.details["run"], event.value, topic=event.name, **event.details)


def _time(at: float) -> str:
    return f"{at:020.6f}"
