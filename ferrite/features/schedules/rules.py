"""When a schedule is due. Times are whole microseconds since the epoch, so that hosts agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice
from typing import Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

Missed = Literal["latest", "skip", "all"]

SECOND = 1_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)
# How many occurrences one commit holds, when catching up.
_BATCH = 500


def micros(epoch_seconds: float) -> int:
    return round(epoch_seconds * SECOND)


def moment(time: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + timedelta(microseconds=time)).astimezone(zone)


@dataclass(frozen=True)
class Interval:
    """Counted from the epoch, so that neither a restart nor a slow handler makes it drift."""

    length: int
    zone: tzinfo = UTC

    def after(self, time: int) -> int:
        return (time // self.length + 1) * self.length

    def __str__(self) -> str:
        return f"every {self.length / SECOND} s"


@dataclass(frozen=True)
class Cron:
    expression: str
    zone: tzinfo

    def __post_init__(self) -> None:
        # Given seconds too, cronsim would run a daily job twice or never when the clocks change.
        if len(self.expression.split()) != 5:
            raise ValueError("it must have five fields")
        try:
            self.after(0)
        except CronSimError as error:
            raise ValueError(str(error).lower()) from None

    def after(self, time: int) -> int:
        for found in CronSim(self.expression, moment(time, self.zone)):
            # Asked in the repeat of an hour, cronsim answers with times in the first pass of it.
            if (due := micros(found.timestamp())) > time:
                return due
        raise ValueError("no date matches it")

    def __str__(self) -> str:
        return f"{' '.join(self.expression.upper().split())} in {self.zone}"


Rule = Interval | Cron


def read_rule(text: str) -> Rule:
    """The rule whose `str` this is."""
    expression, _, zone = text.partition(" in ")
    if not zone:
        return Interval(micros(float(text.split()[1])))
    return Cron(expression, UTC if zone == "UTC" else ZoneInfo(zone))


def to_fire(rule: Rule, missed: Missed, last: int, missed_until: int, now: int) -> list[int]:
    """The next of the occurrences that follow `last` and are due. Call again until none is left."""
    start = last if missed == "all" else max(last, missed_until)
    due = list(islice(_between(rule, start, now), _BATCH))
    if due or missed != "latest":
        return due
    # Looking back ever further, since a year's downtime may have missed millions.
    reach = 1
    while not due and start > last:
        start, reach = max(last, now - reach), reach * 2
        due = list(_between(rule, start, now))
    return due[-1:]


def _between(rule: Rule, start: int, end: int) -> Iterator[int]:
    while (start := rule.after(start)) <= end:
        yield start
