"""Notes: deliveries that ask for a change to a run or a topic.

A note conflicts with nobody, so it can be part of any commit. `post.py` applies them in batches.
"""

from typing import Any

from ferrite.contracts.ids import new_id
from ferrite.contracts.writes import NewDelivery, Parcel
from ferrite.features.workflows.state import Entry

ADDRESS = "ferrite.workflows"


def note(kind: str, to: str, value: bytes = b"", **details: Any) -> NewDelivery:
    body = Entry(kind, to, 0, details, value).pack()
    return NewDelivery(Parcel(new_id(), f"{ADDRESS}.{kind}", "{}", body), ADDRESS, ADDRESS, ADDRESS)
