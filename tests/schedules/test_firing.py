import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from ferrite import Command, Event, Retry
from ferrite.contracts.clock import Clock
from ferrite.testing import ManualClock, track
from tests.sagas.kit import running, settle

HOUR = timedelta(hours=1)
START = datetime(2030, 1, 1, 0, 30, tzinfo=UTC)


@dataclass(frozen=True)
class Sweep(Command, name="schedules.sweep"):
    due: datetime


@dataclass(frozen=True)
class Struck(Event, name="schedules.struck"):
    due: datetime


class App:
    """Builds hosts that share a clock and note what they handle."""

    def __init__(self, database, start=START):
        self.database, self.clock, self.fired = database, ManualClock(start), []

    def builder(self, when="0 * * * *", make=Sweep, **options):
        async def sweep(message: Sweep | Struck) -> None:
            self.fired.append(message.due.astimezone(UTC))

        builder = self.database.builder().clock(self.clock).handler(sweep)
        return builder.schedule(when, make, name="sweep", **options) if when else builder

    async def run_for(self, duration, *hosts):
        await self.clock.advance(duration)
        await settle(*hosts)

    def hours(self):
        return sorted(each.hour for each in self.fired)


@pytest.fixture
def app(database):
    return App(database)


async def test_an_occurrence_fires_when_due_with_an_id_of_its_name_and_time(app):
    async with app.builder().build() as host:
        await app.run_for(HOUR / 2 - timedelta(microseconds=1), host)
        assert app.fired == []
        async with track(host) as seen:
            await app.clock.advance(1e-6)
        assert seen.sent == [Sweep(START + HOUR / 2)]
        assert [each.id for each in seen.envelopes] == ["sweep@2030-01-01T01:00:00+00:00"]
        assert await host.scheduled.list() == []


async def test_an_interval_publishes_events_without_drift(app):
    async with app.builder(0.1, Struck).build() as host:
        for _ in range(5):
            await app.run_for(0.15, host)
    assert sorted(app.fired) == [START + timedelta(milliseconds=100 * n) for n in range(1, 8)]


@pytest.mark.parametrize(
    ("missed", "hours"), [("latest", [1, 4, 5]), ("skip", [1, 5]), ("all", [1, 2, 3, 4, 5])]
)
async def test_downtime(app, missed, hours):
    async with app.builder(missed=missed).build() as host:
        await app.run_for(HOUR / 2, host)
    await app.clock.advance(3.5 * HOUR)
    async with running(*(app.builder(missed=missed) for _ in range(2))) as hosts:
        await settle(*hosts)
        await app.run_for(HOUR / 2, *hosts)
    assert app.hours() == hours


async def test_a_long_stall_is_downtime_too(app):
    async with app.builder("* * * * *").build() as host:
        await app.run_for(timedelta(days=3650, seconds=5), host)
    assert app.fired == [START + timedelta(days=3650)]


async def test_catching_up_takes_several_commits(app):
    async with app.builder(60, missed="all").build() as host:
        await app.run_for(60 * 520, host)
    assert sorted(app.fired) == [START + timedelta(minutes=n) for n in range(1, 521)]


async def test_a_host_that_is_behind_repeats_nothing_once_the_inbox_has_forgotten(app):
    late = App(app.database)
    async with running(app.builder(missed="all"), late.builder(missed="all")) as [ahead, behind]:
        await app.run_for(3 * HOUR, ahead)
        await app.database.query("DELETE FROM ferrite.inbox")
        await late.run_for(3 * HOUR, behind)
    assert sorted(app.hours() + late.hours()) == [1, 2, 3]


@pytest.mark.parametrize(
    ("day", "when", "expected"),
    [
        ((2030, 3, 31), "0 * * * *", ["00:00", "01:00", "02:00", "03:00"]),
        ((2030, 3, 31), "30 1 * * *", ["01:00"]),
        ((2030, 10, 27), "0 * * * *", ["00:00", "01:00", "02:00", "03:00"]),
        ((2030, 10, 27), "30 1 * * *", ["00:30"]),
    ],
)
async def test_three_hosts_fire_once_across_a_change_of_the_clocks(database, day, when, expected):
    app = App(database, datetime(*day, tzinfo=UTC) - HOUR / 2)
    async with running(*(app.builder(when, zone="Europe/London") for _ in range(3))) as hosts:
        for _ in range(7):
            await app.run_for(HOUR / 2, *hosts)
    assert [f"{each:%H:%M}" for each in app.fired] == expected


async def test_the_function_gets_the_due_time_in_the_schedules_zone(app):
    given = []

    def make(due):
        given.append(due)
        return Sweep(due)

    async with app.builder("0 17 * * *", make, zone="America/Los_Angeles").build() as host:
        await app.run_for(HOUR, host)
    assert [(due.day, due.tzinfo) for due in given] == [(31, ZoneInfo("America/Los_Angeles"))]


class Skewed(Clock):
    def __init__(self, skew):
        self.skew = skew

    def time(self):
        return time.time() + self.skew


async def test_hosts_whose_clocks_differ_follow_the_stores(database):
    fired, clocks = [], [Skewed(skew) for skew in (-7200, 0, 7200)]

    async def sweep(command: Sweep) -> None:
        fired.append((command.due.timestamp(), time.time()))

    async def after(count):
        async with asyncio.timeout(30):
            while len(fired) < count:
                await asyncio.sleep(0.02)

    builders = [database.builder().clock(clock).handler(sweep) for clock in clocks]
    async with running(*(b.schedule(0.125, Sweep, name="s", missed="all") for b in builders)) as on:
        await after(3)
        clocks[1].skew = 600  # As when a wrong time is set on a running machine.
        await after(8)
        await settle(on[0])
    dues = sorted(due for due, _ in fired)
    assert dues == [dues[0] + 0.125 * n for n in range(len(dues))]
    assert all(due < handled + 1 for due, handled in fired)


async def test_setting_a_hosts_clock_does_not_move_the_stores_time(database):
    clock = Skewed(0)
    async with database.builder().clock(clock).build() as host:
        clock.skew = 600
        assert abs(host._durability.clock.time() - time.time()) < 60


async def test_a_function_that_fails_leaves_a_dead_letter_and_the_schedule_goes_on(app):
    broken = {1}

    def make(due):
        if due.hour in broken:
            raise ValueError("not at one")
        return Sweep(due)

    async with app.builder(make=make).retry(Retry(2, wait=0)).build() as host:
        for _ in range(2):
            await app.clock.advance(HOUR)
            await host.bus.wait_until_settled()
        [letter] = await host.dead_letters.list()
        assert (letter.destination, letter.attempts, app.hours()) == ("schedule sweep", 2, [2])
        broken.clear()
        await host.dead_letters.replay(letter.id)
        await settle(host)
    assert app.hours() == [1, 2]


async def test_a_deploy_that_changes_or_removes_a_schedule_takes_effect_at_once(app):
    async with app.builder("0 0 1 6 *").build() as host:
        await app.run_for(5 * HOUR, host)
    async with app.builder(missed="all").build() as host:
        await app.run_for(HOUR, host)
    async with app.builder(None).build() as host:
        await app.run_for(HOUR, host)
    assert app.hours() == [6]


@pytest.mark.parametrize("before", [{"when": HOUR}, {"when": "30 * * * *", "zone": "Asia/Kolkata"}])
@pytest.mark.parametrize(("missed", "hours"), [("all", [1, 2, 3]), ("latest", [3]), ("skip", [])])
async def test_what_was_missed_before_a_change_fires_by_the_old_rule(app, before, missed, hours):
    async with app.builder(**before).build():
        pass
    await app.clock.advance(3 * HOUR)
    for _ in range(2):
        async with app.builder("30 5 * * *", missed=missed).build() as host:
            await app.run_for(HOUR, host)
    assert app.hours() == [*hours, 5]


async def test_a_host_without_the_schedule_does_not_disturb_one_with_it(app):
    async with running(app.builder(), app.builder(None)) as hosts:
        for _ in range(3):
            await app.run_for(HOUR, *hosts)
    assert app.hours() == [1, 2, 3]


async def test_a_producer_fires_nothing_and_a_host_can_start_again(app):
    host = app.builder().build()
    await host.start(consume=False)
    await app.run_for(HOUR, host)
    await host.stop()
    for _ in range(2):
        async with host:
            await app.run_for(HOUR, host)
    assert app.hours() == [2, 3]


async def test_an_occurrence_waits_out_a_failing_store(app):
    async with app.builder().build() as host:
        await app.database.query("ALTER TABLE ferrite.records RENAME COLUMN body TO away")
        await app.clock.advance(HOUR)
        with pytest.raises(TimeoutError, match=r"schedule sweep \(due\)"):
            await host.bus.wait_until_settled(timeout=0.3)
        await app.database.query("ALTER TABLE ferrite.records RENAME COLUMN away TO body")
        await settle(host)
    assert app.hours() == [1]
