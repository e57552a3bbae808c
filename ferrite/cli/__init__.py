"""The `ferrite` command.

These modules import the rest of Ferrite, asyncio and rich only inside the commands that need
them, which is what keeps `ferrite --help` quick.
"""

import click

from ferrite.cli import contracts, database, dead_letters, operating, runs, serving
from ferrite.cli.failures import Group


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Run, inspect and mend a Ferrite application.

    APP is module:attribute, such as shop.app:host, and names a host, a builder or a function
    that returns one. Leave it out to use FERRITE_APP.

    \b
    Exit codes:
      0  done
      1  the answer is no: a check failed, or you declined
      2  bad input
      3  a server cannot be reached or used
      4  nothing has that id or name
    """


for _module in contracts, database, dead_letters, operating, runs, serving:
    for _command in _module.COMMANDS:
        main.add_command(_command)
