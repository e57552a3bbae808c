"""The application that the tests run the command on. SHOP_DATABASE is a path or a URL."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from ferrite import Command, Event, Ferrite, Flow, Publish, Retry

HOSTILE = "\x1b]0;title\x07\x9b31m\u202e[red]\r\nnext"


@dataclass
class Charge(Command, name="charge.v1"):
    note: str
    password: str = "hunter2"


@dataclass
class Charged(Event, name="charged.v1"):
    note: str


@dataclass
class Render(Command, name="render.v1"):
    pass


@dataclass
class Linger(Command, name="linger.v1"):
    pass


@dataclass
class Fulfil(Command[str], name="fulfil.v1"):
    pass


@dataclass
class Packed(Event, name="packed.v1"):
    tracking: str


async def ship() -> None:
    if Path("broken").exists():
        raise OSError("no van")


async def fulfil(order: Fulfil, flow: Flow) -> str:
    packed = await flow.wait_for("packed", Packed)
    await flow.step("ship", ship)
    return packed.tracking


async def charge(command: Charge) -> Publish[Charged]:
    if Path("broken").exists():
        raise OSError(f"declined {command.note}")
    return Publish(Charged(command.note))


async def mail(event: Charged) -> None:
    print("mailed", ascii(event.note), flush=True)


async def render(command: Render) -> None:
    print("rendered", flush=True)


async def linger(command: Linger) -> None:
    print("lingering", flush=True)
    while not Path("release").exists():
        await asyncio.sleep(0.02)
    print("finished", flush=True)


def builder(url=None, **options):
    url = url or os.environ["SHOP_DATABASE"]
    if "://" in url:
        from ferrite_postgres import PostgresMessageStore as Store
    else:
        from ferrite.sqlite import SqliteMessageStore as Store
    return (
        Ferrite.builder()
        .message_store(Store(url, **options))
        .queue("mail")
        .handler(charge, retry=Retry(1))
        .handler(mail, queue="mail")
        .handler(render, requires=["gpu"])
        .handler(linger)
        .handler(fulfil, retry=Retry(1))
    )


def strict():
    return builder(migrate=False).build()


def miswired():
    return Ferrite.builder().handler(mail, queue="post").require(Render)


def noisy():
    print("loading")
    return builder()


def changed():
    return Ferrite.builder().handler(charge).handler(linger).handler(render)
