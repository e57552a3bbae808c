"""`ferrite db`."""

import click

from ferrite.cli.application import app, load
from ferrite.cli.failures import Exit, Failure
from ferrite.cli.output import as_json, report


@click.group()
def db() -> None:
    """Make, check or print the message store's schema."""


@db.command()
@app
@as_json
def migrate(app: str, as_json: bool) -> None:
    """Bring the schema up to date, even if the store has migrate=False."""
    import asyncio

    from ferrite.admin.schema import Schema

    version = asyncio.run(Schema(load(app)).migrate())
    report(as_json, f"The schema is up to date, at version {version}.", version=version)


@db.command()
@app
@as_json
def verify(app: str, as_json: bool) -> None:
    """Exit 1 unless the schema is the one that this Ferrite needs."""
    import asyncio

    from ferrite.admin.schema import Schema
    from ferrite.contracts.errors import SchemaError

    try:
        version = asyncio.run(Schema(load(app)).verify())
    except SchemaError as error:
        if not as_json:
            raise Failure(str(error), Exit.NO) from None
        report(as_json, "", ok=False, problem=str(error))
        raise click.exceptions.Exit(Exit.NO) from None
    report(as_json, f"The schema is up to date, at version {version}.", ok=True, version=version)


@db.command()
@app
@click.option("--from", "applied", type=click.IntRange(0), default=0, help="The version it is at.")
def sql(app: str, applied: int) -> None:
    """Print the SQL that makes or upgrades the schema. Connects to nothing."""
    from ferrite.admin.schema import Schema

    click.echo(Schema(load(app)).sql(applied), nl=False)


COMMANDS = [db]
