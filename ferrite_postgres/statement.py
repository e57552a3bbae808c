"""Any set of writes as one statement, which is atomic and takes one round trip."""

from collections.abc import Collection, Sequence
from typing import Any

from ferrite.contracts.store import ADVANCE, EVERYTHING
from ferrite.contracts.writes import AppendEntry, NewDelivery, SaveRecord, Settlement, Write

#: The functions that a statement calls, each with its number of arguments.
Shape = tuple[tuple[str, int], ...]

_RECEIPT = NewDelivery._fields.index("receipt") - len(NewDelivery._fields)
_NO_FAILURE = (None, None, None)
# For the rest of the transaction, which is this one statement.
_BRIEF_LOCK_WAITS = ("lock_timeout", "50ms", True)


def compose(
    writes: Sequence[Write], now: float | None, lease: float, channel: str | None, *, shared: bool
) -> tuple[Shape, list[Any]]:
    """The calls that make these writes, and their arguments. `channel` is woken at the commit.

    A `shared` statement is many writers' whole transaction, and so must not wait for any one's row.
    """
    added, done, settled, saved, appended, versions = [], [], [], [], [], []
    for write in writes:
        if isinstance(write, Settlement):
            if write.action == "done":
                done.append(write[:2])
            else:
                failure = vars(write.failure).values() if write.failure else _NO_FAILURE
                settled.append((*write[:4], *failure))
        elif isinstance(write, NewDelivery):
            added.append((*write.parcel, *write[1:]))
        elif isinstance(write, SaveRecord):
            saved.append(write)
        elif isinstance(write, AppendEntry):
            appended.append(write)
        else:
            versions.append(write.version)
    done.sort()
    shape: list[tuple[str, int]] = []
    arguments: list[Any] = []
    if shared and (saved or appended or any(row[_RECEIPT] for row in added)):
        arguments += _BRIEF_LOCK_WAITS
        shape.append(("set_config", 3))
    # Fences first, so that a lost lease is never reported as the conflict that it caused.
    calls: tuple[tuple[str, tuple[Any, ...], Sequence[Sequence[Any]]], ...] = (
        ("ferrite.settle", (now,), settled),
        ("ferrite.complete", (), done),
        ("ferrite.save", (now,), saved),
        ("ferrite.append", (now,), appended),
        ("ferrite.add", (now, lease), added),
    )
    for name, leading, rows in calls:
        if len(rows) == 1 and name in ("ferrite.add", "ferrite.complete"):
            arguments += (*leading, *rows[0])
            shape.append((f"{name}_one", len(leading) + len(rows[0])))
        elif rows:
            arguments += (*leading, *zip(*rows, strict=True))
            shape.append((name, len(leading) + len(rows[0])))
    if added and channel:
        new = (each for each in writes if isinstance(each, NewDelivery))
        woken = {ADVANCE if d.due_at or d.parcel.key else d.address for d in new}
        arguments += (channel, payload("", woken))
        shape.append(("pg_notify", 2))
    if versions:
        arguments.append(min(versions))
        shape.append(("version", 1))
    return tuple(shape), arguments


def render(shape: Shape) -> str:
    """The statement. It gives no row, and writes nothing, if the subscriptions have changed."""
    columns, guard, used = ["NULL AS seqs"], "", 0
    for name, count in shape:
        numbers = ", ".join(f"${used + n + 1}" for n in range(count))
        used += count
        if name == "version":
            guard = f" FROM ferrite.counters WHERE name = 'subscriptions' AND value <= {numbers}"
        elif name.startswith("ferrite.add"):
            columns = [*columns[1:], f"{name}({numbers}) AS seqs"]
        else:
            columns.append(f"{name}({numbers})")
    return f"SELECT {', '.join(columns)}{guard}"


def payload(sender: str, addresses: Collection[str]) -> str:
    """A notification: the sender, then an address on each line."""
    text = "\n".join([sender, *addresses])
    fits = len(text.encode()) < 8000 and text.count("\n") == len(addresses)
    return text if fits else f"{sender}\n{EVERYTHING}"
