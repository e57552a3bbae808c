"""Finding the application that a command is about, and reaching its store."""

import importlib
import os
import sys
import traceback
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack, contextmanager, redirect_stdout
from functools import reduce
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ferrite.cli.failures import Failure

if TYPE_CHECKING:
    import asyncio

    from ferrite.admin import Admin
    from ferrite.wiring.host import Host

T = TypeVar("T")


def named(given: tuple[str, ...]) -> str:
    """The application's path, from the command line or the environment."""
    if len(given) > 1:
        raise click.UsageError(f"Got an extra argument, {given[1]!r}.", click.get_current_context())
    if path := given[0] if given else os.environ.get("FERRITE_APP"):
        return path
    raise Failure("Name the application as module:attribute, or set FERRITE_APP.")


# Variadic, since only that lets an optional argument come before required ones.
app = click.argument("app", nargs=-1, metavar="[APP]", callback=lambda _, __, given: named(given))


def load(path: str) -> "Host":
    from ferrite.contracts.errors import WiringError
    from ferrite.wiring.builder import Builder
    from ferrite.wiring.host import Host
    from ferrite.wiring.signatures import accepts

    module, _, attribute = path.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *attribute.split("."))):
        # Not quoted if it is a URL, which may hold a password.
        given = "A URL" if "://" in path else repr(path)
        raise Failure(
            f"{given} is not an application. Write module:attribute, as in shop.app:host."
        )
    sys.path.insert(0, os.getcwd())
    try:
        # What the application prints must not end up in a manifest.
        with redirect_stdout(sys.stderr):
            found: Any = reduce(getattr, attribute.split("."), importlib.import_module(module))
            if accepts(found) and not (isinstance(found, type) or iscoroutinefunction(found)):
                found = found()
            found = found.build() if isinstance(found, Builder) else found
    except WiringError:
        raise
    except Exception as error:
        raise Failure(
            f"Cannot load {path}: {type(error).__name__}: {error}{_place(error)}"
        ) from error
    if not isinstance(found, Host):
        raise Failure(
            f"{path} is a {type(found).__name__}. Name a host, a builder, or a plain function "
            "without parameters that returns one."
        )
    return found


def _place(error: Exception) -> str:
    """The last line of the application's own that the error passed."""
    here = os.getcwd() + os.sep
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        ours = frame.filename.startswith(os.path.dirname(os.path.dirname(__file__)) + os.sep)
        if frame.filename.startswith(here) and not ours and "site-packages" not in frame.filename:
            return f" ({frame.filename.removeprefix(here)}:{frame.lineno})"
    return ""


def name_of(path: str) -> str:
    """What to call an application that was given no name: its top-level package."""
    return path.partition(":")[0].partition(".")[0]


class Session:
    """The admin API from plain code, so that Ctrl-C works while a question is open."""

    def __init__(self, admin: "Admin", runner: "asyncio.Runner") -> None:
        self.admin = admin
        self._runner = runner

    def wait(self, work: Awaitable[T]) -> T:
        async def awaited() -> T:
            return await work

        return self._runner.run(awaited())


@contextmanager
def connected(app: "str | Host") -> Iterator[Session]:
    import asyncio

    from ferrite.admin import Admin

    admin, stack = Admin(load(app) if isinstance(app, str) else app), AsyncExitStack()
    with asyncio.Runner() as runner:
        session = Session(admin, runner)
        try:
            session.wait(stack.enter_async_context(admin.connected()))
            yield session
        finally:
            session.wait(stack.aclose())
