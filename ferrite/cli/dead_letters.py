"""`ferrite dead-letters`."""

import json
from collections.abc import Callable
from typing import Any

import click

from ferrite._phrases import counted
from ferrite.cli import output
from ferrite.cli.application import app, connected, named
from ferrite.cli.failures import Failure
from ferrite.cli.output import as_json, brief, paging, print_json, report, table, yes

_FILTERS = {
    "message_type": "--type",
    "destination": "--destination",
    "queue": "--queue",
    "error_type": "--error",
    "message_id": "--message-id",
}


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for name, flag in reversed(_FILTERS.items()):
        described = f"Only those with this {name.replace('_', ' ')}."
        command = click.option(flag, name, help=described)(command)
    return command


def _selection(command: Callable[..., None]) -> Callable[..., None]:
    words = click.argument("words", nargs=-1, metavar="[APP] [ID]...")
    every = click.option("--all", "every", is_flag=True, help="Every dead letter.")
    return words(every(_filters(yes(as_json(command)))))


@click.group("dead-letters")
def dead_letters() -> None:
    """Look at, replay or discard messages that failed for good."""


@dead_letters.command("list")
@app
@_filters
@paging
@as_json
def list_(app: str, limit: int, after: str | None, as_json: bool, **where: Any) -> None:
    """List them, oldest first."""
    with connected(app) as session:
        page = session.wait(session.admin.dead_letters.list(after=after, limit=limit, **where))
    if as_json:
        return print_json(page)
    rows = (
        (d.id, d.failed_at, d.message_type, d.destination, brief(f"{d.error_type}: {d.error}"))
        for d in page.items
    )
    table(("ID", "FAILED", "TYPE", "DESTINATION", "ERROR"), rows, "No dead letters.")
    output.more(page.next)


@dead_letters.command()
@app
@as_json
def causes(app: str, as_json: bool) -> None:
    """Count them by cause, the largest group first."""
    with connected(app) as session:
        found = session.wait(session.admin.dead_letters.causes())
    if as_json:
        return print_json(found)
    rows = (
        (c.count, c.message_type, c.destination, c.error_type, c.latest_id, brief(c.latest_error))
        for c in found
    )
    table(("COUNT", "TYPE", "DESTINATION", "ERROR", "LATEST", "SAID"), rows, "No dead letters.")


@dead_letters.command()
@app
@click.argument("id")
@as_json
def show(app: str, id: str, as_json: bool) -> None:
    """Show one, with its payload and traceback."""
    with connected(app) as session:
        letter = session.wait(session.admin.dead_letters.show(id))
    if as_json:
        return print_json(letter)
    facts = dict(vars(letter))
    payload, trace = facts.pop("payload"), facts.pop("traceback")
    output.fields(facts)
    output.block("payload", json.dumps(payload, indent=2, ensure_ascii=False))
    output.block("traceback", trace)


@dead_letters.command()
@_selection
def replay(**given: Any) -> None:
    """Deliver them again, with fresh attempts: by id, by filter or all."""
    _settle("replay", **given)


@dead_letters.command()
@_selection
def discard(**given: Any) -> None:
    """Delete them for good: by id, by filter or all."""
    _settle("discard", **given)


def _settle(
    verb: str, words: tuple[str, ...], every: bool, yes: bool, as_json: bool, **where: Any
) -> None:
    path = named(tuple(word for word in words if ":" in word))
    ids = list(dict.fromkeys(word for word in words if ":" not in word))
    if bool(ids) == (every or any(value is not None for value in where.values())):
        raise Failure(f"Say what to {verb}: either ids, or --all or filters such as --type.")
    with connected(path) as session:
        letters, replaying = session.admin.dead_letters, verb == "replay"
        for id in ids:
            session.wait(letters.show(id))  # One mistyped id stops them all.
        count = len(ids) or session.wait(letters.count(**where))
        if count and len(ids) != 1 and not yes:
            output.confirm(f"{verb.title()} {counted(count, 'dead letter')}?")
        for id in ids:
            session.wait((letters.replay if replaying else letters.discard)(id))
        if count and not ids:
            settle_all = letters.replay_all if replaying else letters.discard_all
            with output.progress(f"{verb.title()}ing", count) as advance:
                count = session.wait(settle_all(progress=advance, **where))
    report(as_json, f"{verb.title()}ed {counted(count, 'dead letter')}.", **{f"{verb}ed": count})


COMMANDS = [dead_letters]
