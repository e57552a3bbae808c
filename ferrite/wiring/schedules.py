"""Wiring schedules."""

from datetime import UTC
from zoneinfo import ZoneInfo

from ferrite.contracts.messages import Command
from ferrite.durability.runtime import Durability
from ferrite.features.schedules.rules import Cron, Interval, Rule, micros
from ferrite.features.schedules.schedule import Definition, Schedule
from ferrite.wiring.annotations import alternatives, class_of, is_a, show
from ferrite.wiring.assembly import ADD_A_STORE, Assembly
from ferrite.wiring.signatures import accepts, read_signature
from ferrite.wiring.spec import ScheduleSpec


def make_schedules(assembly: Assembly, durability: Durability | None) -> list[Schedule]:
    """After `Assembly.wire`."""
    places: dict[str, str] = {}
    schedules = []
    for spec in assembly.spec.schedules:
        rule = _rule(assembly, spec)
        _check_function(assembly, spec)
        if spec.name in places:
            what = f"Two schedules have the name {spec.name!r}."
            assembly.report(what, f"{places[spec.name]}\n{spec.where}", "give each its own name=.")
        elif durability is None:
            what = f"Schedule {spec.name!r} needs a message store, which remembers what has fired."
            assembly.report(what, spec.where, ADD_A_STORE)
        elif rule is not None:
            definition = Definition(
                spec.name, rule, spec.make, spec.missed, (*assembly.spec.retry,)
            )
            schedules.append(schedule := Schedule(definition, assembly.dispatcher, durability))
            durability.worker.add(schedule.consumer())
            durability.outbox.unstored.append(schedule.overdue)
        places[spec.name] = spec.where
    return schedules


def _rule(assembly: Assembly, spec: ScheduleSpec) -> Rule | None:
    try:
        zone = UTC if spec.zone == "UTC" else ZoneInfo(spec.zone)
    except (LookupError, OSError, TypeError, ValueError):
        what = f"Schedule {spec.name!r} has an unknown time zone, {spec.zone!r}."
        assembly.report(what, spec.where, 'give an IANA name, such as zone="Europe/London".')
        zone = UTC
    if not isinstance(spec.when, str):
        return Interval(max(micros(spec.when), 1), zone)
    try:
        return Cron(spec.when, zone)
    except ValueError as error:
        assembly.report(
            f"Schedule {spec.name!r} has a bad cron expression, {spec.when!r}: {error}.",
            spec.where,
            'write minute, hour, day of month, month and day of week, as in "0 3 * * MON-FRI". '
            "For steps of less than a minute, pass an interval.",
        )
        return None


def _check_function(assembly: Assembly, spec: ScheduleSpec) -> None:
    signature = read_signature(spec.make, [])
    if signature.style != "sync" or not accepts(spec.make, None):
        assembly.report(
            f"Schedule {spec.name!r} needs a plain function of the due time alone.",
            spec.where,
            "pass `lambda due: SomeCommand(due)`, and do the work in that command's handler.",
        )
    for each in alternatives(signature.returns):
        kind = class_of(each)
        if kind is None or kind is Command or not is_a(kind, Command):
            continue
        if not assembly.registry[kind] and kind not in assembly.routed:
            what = f"Schedule {spec.name!r} sends {show(kind)}, which has no handler."
            assembly.report_unhandled(kind, what, spec.where)
