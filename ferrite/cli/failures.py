"""Ending with one line and an exit code, never a traceback."""

import os
from enum import IntEnum
from typing import IO, Any

import click

from ferrite.cli.output import printable


class Exit(IntEnum):
    NO = 1
    BAD_INPUT = 2
    UNREACHABLE = 3
    NOT_FOUND = 4
    INTERRUPTED = 130


class Failure(click.ClickException):
    def __init__(self, message: str, code: Exit = Exit.BAD_INPUT, *, lines: bool = False) -> None:
        super().__init__(printable(message if lines else " ".join(message.split()), lines=lines))
        self.code = code

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(f"ferrite: {self.message}", err=True)


class Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("FERRITE_DEBUG"):
                raise
            failure = _explained(error)
            failure.show()
            ctx.exit(failure.code)


def _explained(error: BaseException) -> Failure:
    from ferrite.contracts import errors
    from ferrite.contracts.transport import TransportError

    match error:
        case Failure():
            return error
        case click.UsageError():
            path = error.ctx.command_path if error.ctx else "ferrite"
            return Failure(f"{error.format_message()} See `{path} --help`.")
        case KeyboardInterrupt():
            return Failure("Interrupted.", Exit.INTERRUPTED)
        case errors.WiringError():
            return Failure(str(error), lines=True)
        case errors.NotFoundError():
            return Failure(str(error), Exit.NOT_FOUND)
        case errors.StoreError() | TransportError():
            return Failure(str(error), Exit.UNREACHABLE)
        case errors.FerriteError() | ValueError():
            return Failure(str(error))
    return Failure(f"{type(error).__name__}: {error}. FERRITE_DEBUG=1 shows where.", Exit.NO)
