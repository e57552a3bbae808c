from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from ferrite import Ferrite, WiringError
from ferrite.features.schedules.rules import SECOND, Cron, micros, moment
from ferrite.sqlite import SqliteMessageStore

from .test_firing import Sweep

# Santiago changes at midnight, and Lord Howe by half an hour.
CHANGES = [
    ("Europe/London", 3, 31),
    ("Europe/London", 10, 27),
    ("America/New_York", 3, 10),
    ("America/New_York", 11, 3),
    ("America/Santiago", 4, 7),
    ("America/Santiago", 9, 8),
    ("Australia/Lord_Howe", 4, 7),
    ("Australia/Lord_Howe", 10, 6),
]
EXPRESSIONS = ["0 * * * *", "*/20 * * * *", "0 0 * * *", "30 1 * * *", "15 2 * * *", "30 23 * * *"]


def around(zone, month, day):
    start = datetime(2030, month, day, tzinfo=UTC) - timedelta(days=2)
    end = start + timedelta(days=4)
    assert start.astimezone(zone).utcoffset() != end.astimezone(zone).utcoffset()
    return micros(start.timestamp()), micros(end.timestamp())


def occurrences(rule, start, end):
    found = [rule.after(start)]
    while found[-1] <= end:
        found.append(rule.after(found[-1]))
    return found


@pytest.mark.parametrize(("zone", "month", "day"), CHANGES)
def test_hosts_agree_on_the_occurrences_whenever_they_ask(zone, month, day):
    start, end = around(ZoneInfo(zone), month, day)
    for expression in EXPRESSIONS:
        rule = Cron(expression, ZoneInfo(zone))
        found = occurrences(rule, start, end)
        for asked in range(start, end, 601 * SECOND):
            assert rule.after(asked) == next(due for due in found if due > asked), expression


@pytest.mark.parametrize(("zone", "month", "day"), CHANGES)
def test_a_daily_time_comes_once_on_each_day(zone, month, day):
    zone = ZoneInfo(zone)
    for expression in EXPRESSIONS[2:]:
        found = occurrences(Cron(expression, zone), *around(zone, month, day))
        days = [moment(due, zone).toordinal() for due in found]
        assert days == list(range(days[0], days[0] + len(days))), expression


async def sweep(command: Sweep) -> None:
    pass


def stored():
    return Ferrite.builder().message_store(SqliteMessageStore(":memory:"))


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"when": "61 * * * *"}, r"'61 \* \* \* \*': bad minute"),
        ({"when": "daily"}, "five fields"),
        ({"when": "0 30 1 * * *"}, "five fields"),
        ({"when": "0 0 31 2 *"}, "bad day-of-month"),
        ({"when": "0 0 */20 * MON#2"}, "no date matches"),
        ({"zone": "Europe/Londn"}, "unknown time zone, 'Europe/Londn'"),
        ({"zone": "Europe"}, "unknown time zone"),
        ({"zone": ""}, "unknown time zone"),
        ({"make": sweep}, "plain function of the due time"),
        ({"make": lambda: None}, "plain function of the due time"),
    ],
)
def test_mistakes_fail_at_build(arguments, text):
    builder = stored().handler(sweep)
    builder.schedule(**{"when": "0 3 * * *", "make": Sweep, "name": "sweep"} | arguments)
    with pytest.raises(WiringError, match=rf"(?s){text}.*test_rules\.py:\d+"):
        builder.build()


def test_a_missing_store_a_missing_handler_and_a_shared_name_are_reported_together():
    builder = Ferrite.builder().schedule(60, Sweep, name="a").schedule(60, Sweep, name="a")
    with pytest.raises(WiringError, match=r"(?s)no handler.*needs a message store.*Two schedules"):
        builder.build()


@pytest.mark.parametrize(
    ("bad", "text"),
    [({"when": 0}, "above zero"), ({"missed": "none"}, "missed"), ({"name": "n" * 201}, "200")],
)
def test_bad_arguments_are_named(bad, text):
    with pytest.raises(ValueError, match=text):
        stored().schedule(**{"when": 60, "make": Sweep, "name": "sweep"} | bad)
