"""The command line. README.md walks through it."""

import argparse
import asyncio
import logging
import os
import sys

from ferrite import Ferrite, FerriteError, Host, Retry
from ferrite.sqlite import SqliteMessageStore
from samples.fulfilment.shop import Mail, OutOfStockError, Payments, Warehouse
from samples.fulfilment.workflow import Fulfil, RejectedError, fulfil, pack


def build(secret: str, pace: float) -> Host:
    return (
        Ferrite.builder()
        # A short lease, so that a killed worker's runs are taken over while you watch.
        .message_store(SqliteMessageStore("fulfilment.db", lease=2, poll_interval=0.2))
        .workflows(secrets=[secret])
        .retry(Retry(attempts=1, on=(OutOfStockError, RejectedError)))
        .service(Payments())
        .service(Warehouse(pace))
        .service(Mail())
        .handler(fulfil)
        .handler(pack)
        .build()
    )


async def main(arguments: argparse.Namespace, secret: str) -> None:
    host = build(secret, arguments.pace)
    await host.start(consume=arguments.command == "order")
    try:
        if arguments.command == "order":
            # The same id gives the same run, so running this again resumes it.
            run = await host.bus.start(Fulfil(arguments.items), id=arguments.id)
            print("done:", (await run.result()).tracking)
        else:
            await host.workflows.redeem(arguments.token, approved=arguments.command == "approve")
    finally:
        await host.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m samples.fulfilment")
    parser.add_argument("--pace", type=float, default=3, help="seconds to pack one item")
    commands = parser.add_subparsers(dest="command", required=True)
    order = commands.add_parser("order", help="start or resume an order, and work until it ends")
    order.add_argument("id")
    order.add_argument("items", nargs="+")
    for verdict in ("approve", "reject"):
        commands.add_parser(verdict, help=f"{verdict} an order").add_argument("token")
    arguments = parser.parse_args()
    if "FULFILMENT_SECRET" not in os.environ:
        parser.error("set FULFILMENT_SECRET, which signs approval tokens, as README.md shows")
    logging.disable()  # The outcome is printed below.
    try:
        asyncio.run(main(arguments, os.environ["FULFILMENT_SECRET"]))
    except FerriteError as error:
        sys.exit(str(error))
