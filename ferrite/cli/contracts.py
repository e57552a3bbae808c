"""The commands that read the wiring, and need no server."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ferrite._phrases import counted
from ferrite.cli.application import app, load, name_of, named
from ferrite.cli.failures import Exit, Failure
from ferrite.cli.output import as_json, print_json, printable, report, say

if TYPE_CHECKING:
    from ferrite.catalog import Manifest
    from ferrite.catalog.describing import HandlerDescription

_name = click.option("--name", help="The application's name. By default, its top-level package.")


@click.command()
@app
@as_json
def check(app: str, as_json: bool) -> None:
    """Check the wiring, with no servers."""
    from ferrite.contracts.errors import WiringError

    try:
        wired = _of_application(app)
    except WiringError as error:
        if as_json:
            print_json({"ok": False, "problems": error.problems})
        else:
            say(str(error))
        raise click.exceptions.Exit(Exit.NO) from None
    messages, handlers = len(wired.messages), len(wired.handlers)
    sentence = (
        f"The wiring is sound: {counted(messages, 'message')}, {counted(handlers, 'handler')}."
    )
    report(as_json, sentence, ok=True, problems=[], messages=messages, handlers=handlers)


@click.command()
@app
@as_json
def describe(app: str, as_json: bool) -> None:
    """Show each message's handlers, retries and routes."""
    from ferrite import catalog

    messages = catalog.describe(load(app))
    if as_json:
        return print_json(messages)
    for message in messages:
        title = f", {message.title}" if message.title != message.name else ""
        lines = [f"{message.name} ({message.kind}{title})"]
        lines += [line for handler in message.handlers for line in _handler_lines(handler)]
        lines += [f"  route {uri}" for uri in message.routes]
        lines += [f"  heard on {uri}" for uri in message.listeners]
        say("\n".join(lines if len(lines) > 1 else [*lines, "  no handler"]))


def _handler_lines(handler: "HandlerDescription") -> list[str]:
    place = handler.where.rpartition(" ")[2] if handler.where.endswith(")") else ""
    facts = {
        "queue": handler.queue
        and f"{handler.queue}, {'durable' if handler.durable else 'in memory'}",
        "transaction": handler.transactional and "yes",
        "timeout": handler.timeout and f"{handler.timeout:g} s",
        "middleware": ", ".join(handler.middleware),
        "retries": "; ".join(handler.retries),
        "emits": ", ".join(handler.emits),
    }
    given = (f"    {name:12}{value}" for name, value in facts.items() if value)
    return [f"  handler {handler.name} {place}".rstrip(), *given]


@click.command()
@click.argument("sources", nargs=-1, metavar="[APP | MANIFEST.json]...")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
@as_json
def graph(sources: tuple[str, ...], mermaid: bool, as_json: bool) -> None:
    """Show who sends what to whom, across applications."""
    from ferrite import catalog

    drawn = catalog.graph(*map(_either, sources or [named(())]))
    if as_json:
        print_json(drawn)
    else:
        say(drawn.to_mermaid() if mermaid else drawn.to_text())


@click.command()
@app
@_name
def manifest(app: str, name: str | None) -> None:
    """Print the contracts as stable JSON, to commit and compare."""
    click.echo(_of_application(app, name).to_json(), nl=False)


@click.command()
@app
@_name
@click.option("--api-version", default="1", show_default=True, help="For info.version.")
def asyncapi(app: str, name: str | None, api_version: str) -> None:
    """Print the contracts as an AsyncAPI 3 document."""
    from ferrite import catalog

    print_json(catalog.asyncapi(_of_application(app, name), api_version))


@click.command()
@click.argument("old", metavar="OLD.json")
@click.argument("new", metavar="NEW.json")
@as_json
def diff(old: str, new: str, as_json: bool) -> None:
    """Compare two manifests, and exit 1 on a breaking change.

    Either may be an APP instead.
    """
    from ferrite import catalog

    changes = catalog.diff(_either(old), _either(new))
    breaking = sum(change.breaking for change in changes)
    if as_json:
        print_json({"breaking": breaking > 0, "changes": changes})
    else:
        for change in changes:
            say(f"{'BREAKING' if change.breaking else 'safe':10}{printable(str(change))}")
        say(f"{counted(breaking, 'breaking change')}." if changes else "No changes.")
    if breaking:
        raise click.exceptions.Exit(Exit.NO)


def _of_application(path: str, name: str | None = None) -> "Manifest":
    from ferrite import catalog

    return catalog.manifest(load(path), name or name_of(path))


def _either(source: str) -> "Manifest":
    from ferrite.catalog import Manifest

    if ":" in source and not source.endswith(".json") and not Path(source).exists():
        return _of_application(source)
    try:
        return Manifest.from_json(Path(source).read_bytes(), source)
    except OSError as error:
        raise Failure(f"Cannot read the manifest {source}: {error.strerror}.") from None


COMMANDS = [check, describe, graph, manifest, asyncapi, diff]
