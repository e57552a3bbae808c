"""`ferrite runs`."""

from typing import TYPE_CHECKING

import click

from ferrite.cli import output
from ferrite.cli.application import app, connected
from ferrite.cli.output import as_json, brief, cell, paging, print_json, report, table

if TYPE_CHECKING:
    from ferrite.admin import RunSummary

_id = click.argument("id")


@click.group()
def runs() -> None:
    """Look at, signal, cancel or retry the runs of workflows."""


@runs.command("list")
@app
@click.option("--status", help="running, waiting, undoing, completed, failed or cancelled.")
@paging
@as_json
def list_(app: str, status: str | None, limit: int, after: str | None, as_json: bool) -> None:
    """List them, in the order of their ids."""
    with connected(app) as session:
        page = session.wait(session.admin.runs.list(status=status, after=after, limit=limit))
    if as_json:
        return print_json(page)
    rows = (
        (r.id, r.workflow, r.status, r.updated_at, r.error_type or _waits(r)) for r in page.items
    )
    table(("ID", "WORKFLOW", "STATUS", "UPDATED", "ON"), rows, "No runs.")
    output.more(page.next)


@runs.command()
@app
@_id
@as_json
def show(app: str, id: str, as_json: bool) -> None:
    """Show one, with its history."""
    with connected(app) as session:
        run = session.wait(session.admin.runs.show(id))
    if as_json:
        return print_json(run)
    facts = vars(run) | {"waiting_for": _waits(run), "usage": run.usage or None}
    del facts["history"], facts["error_type"]
    output.fields(facts)
    output.say("")
    rows = ((e.at, e.kind, e.name, brief(e.details.get("error", e.value))) for e in run.history)
    table(("AT", "WHAT", "NAME", "VALUE"), rows, "No history.")


@runs.command()
@app
@_id
@click.argument("name")
@click.argument("body", metavar="JSON")
@as_json
def signal(app: str, id: str, name: str, body: str, as_json: bool) -> None:
    """Send one a signal, given by its wire name and its JSON."""
    with connected(app) as session:
        session.wait(session.admin.runs.signal(id, name, body))
    report(as_json, f"Sent {name} to {id}.", signalled=id)


@runs.command()
@app
@_id
@click.option("--reason", default="", help="For its history.")
@as_json
def cancel(app: str, id: str, reason: str, as_json: bool) -> None:
    """Have a worker undo its finished steps, and end it."""
    with connected(app) as session:
        session.wait(session.admin.runs.cancel(id, reason))
        status = session.wait(session.admin.runs.show(id)).status
    report(as_json, f"Asked {id} to cancel. It is now {status}.", id=id, status=status)


@runs.command()
@app
@_id
@as_json
def retry(app: str, id: str, as_json: bool) -> None:
    """Go on with one that failed."""
    with connected(app) as session:
        session.wait(session.admin.runs.retry(id))
    report(as_json, f"Retrying {id}.", retried=id)


def _waits(run: "RunSummary") -> str | None:
    waits = (
        f"{each.kind} {each.name}"
        + (f" ({each.signal})" if each.signal else "")
        + (f" until {cell(each.until)}" if each.until else "")
        for each in run.waiting_for
    )
    return ", ".join(waits) or None


COMMANDS = [runs]
