"""The mark on a delivery that has a run.

It lasts exactly as long as the delivery, which as a dead letter may outlast the run's record. So a
replay after pruning is not taken for a new run, which would repeat every step.
"""

from pydantic_core import to_json

from ferrite.contracts.writes import Parcel
from ferrite.durability.parcels import read_meta

#: How a marked delivery's `meta` begins.
MARK = '{"run":'


def marked(parcel: Parcel) -> Parcel:
    return parcel._replace(meta=to_json({"run": True, **read_meta(parcel.meta)}).decode())
