"""Tables, JSON, questions and progress. Whatever the text holds, the terminal gets only text."""

import json
import shlex
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import click

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")

# Controls, format characters (which can reverse a line), lone surrogates and line separators.
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def printable(text: str, *, lines: bool = False) -> str:
    """Text with its control characters spelled as escapes; with `lines`, all but newlines."""
    if lines:
        return "\n".join(map(printable, text.split("\n")))
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def say(text: str) -> None:
    click.echo(printable(text.removesuffix("\n"), lines=True))


def print_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    click.echo(json.dumps(to_jsonable_python(value), indent=2))


def report(as_json: bool, sentence: str, /, **facts: Any) -> None:
    """What a command did."""
    if as_json:
        print_json(facts)
    else:
        say(printable(sentence))


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return printable(str(value))


def brief(value: Any, most: int = 60) -> str:
    text = cell(value)
    return text if len(text) <= most else f"{text[: most - 3]}..."


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], empty: str) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    if not rows:
        return say(empty)
    drawn = Table(box=None, pad_edge=False, header_style="bold")
    for heading, first in zip(headings, rows[0], strict=True):
        # Folded, never cut: an id must be whole to be of use.
        drawn.add_column(
            heading, justify="right" if type(first) is int else "left", overflow="fold"
        )
    for row in rows:
        drawn.add_row(*(Text(cell(each)) for each in row))
    # In a pipe, a row stays on one line.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(drawn)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def fields(values: Mapping[str, Any]) -> None:
    width = max(map(len, values))
    for name, value in values.items():
        say(f"{name.replace('_', ' '):{width}}  {cell(value)}")


def block(title: str, text: str) -> None:
    """Indented, so that none of its lines can pass for the command's own."""
    say(f"\n{title}")
    say("\n".join(f"  {line}" for line in text.rstrip("\n").split("\n")))


def more(cursor: str | None) -> None:
    if cursor is not None:
        click.echo(f"There are more: add --after {shlex.quote(printable(cursor))}", err=True)


def paging(command: Callable[..., None]) -> Callable[..., None]:
    limit = click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
    after = click.option("--after", help="Go on from the page that ended here.")
    return limit(after(command))


def confirm(question: str) -> None:
    from ferrite.cli.failures import Exit, Failure

    try:
        click.confirm(printable(question), abort=True, err=True)
    except click.Abort:
        raise Failure("Nothing was changed. Add --yes to go ahead unasked.", Exit.NO) from None


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[..., None]]:
    """A bar on a terminal, and nothing elsewhere. Call it with how much is done."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console, hidden = Console(stderr=True), not sys.stderr.isatty()
    with Progress(
        *columns, console=console, transient=True, disable=hidden, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done, total=None: bar.update(task, completed=done, total=total)
