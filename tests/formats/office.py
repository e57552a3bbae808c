"""The application whose work is in the dumps. Its names are stored there, so they must stay."""

import asyncio
import socket
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

from ferrite import Command, Envelope, Event, FencingToken, Ferrite, RateLimit, Retry, Saga, Send
from ferrite.sqlite import SqliteMessageStore
from ferrite.testing import ManualClock
from ferrite.workflows import Flow
from ferrite_postgres import PostgresMessageStore

START = datetime(2025, 1, 1, tzinfo=UTC)
HOUR = 3600
JOBS = [
    "quick",
    "sleeper",
    "doomed",
    "signalled",
    "listener",
    "latecomer",
    "parent",
    "approved",
    "failed",
]


@dataclass(frozen=True)
class Say(Command, name="office.say"):
    text: str


@dataclass(frozen=True)
class Invoice(Command, name="office.invoice"):
    id: UUID
    total: Decimal
    scan: bytes
    day: date
    at: datetime
    ratio: float
    payer: str


INVOICE = Invoice(
    UUID(int=7), Decimal("0.10"), b"\x00\xff", START.date(), START, float("inf"), "Zoë \x00'"
)


@dataclass(frozen=True)
class Held(Command, name="office.held"):
    text: str


@dataclass(frozen=True)
class Metered(Command, name="office.metered"):
    text: str


@dataclass(frozen=True)
class Posted(Event, name="office.posted"):
    text: str


@dataclass(frozen=True)
class Noticed(Event, name="office.noticed.v2", aliases=["office.noticed"]):
    text: str


@dataclass(frozen=True)
class Ask(Command[str], name="office.ask"):
    text: str


@dataclass(frozen=True)
class Add(Command, name="office.add"):
    basket: str
    count: int


@dataclass
class Basket:
    count: int = 0


@dataclass(frozen=True)
class Job(Command[str], name="office.job"):
    kind: str


class Office:
    """`mended` is false while the dumps are made, so that some work fails or never ends."""

    def __init__(self, mended):
        self.mended = mended
        self.done = []

    async def do(self, text: str) -> str:
        if not self.mended and text == "leased":
            print("holding")
            await asyncio.Event().wait()
        if not self.mended and text == "retrying":
            raise ConnectionError(text)
        if not self.mended and text.startswith("dead"):
            raise ValueError(text)
        self.done.append(text)
        return text

    async def undo(self, text: str) -> None:
        await self.do(f"undo {text}")


async def say(it: Say, office: Office) -> None:
    await office.do(it.text)


async def invoice(it: Invoice, envelope: Envelope, office: Office) -> None:
    assert (it, envelope.headers["tenant"], envelope.correlation_id) == (INVOICE, "acme", "c-1")
    await office.do("invoice")


async def held(it: Held, office: Office) -> None:
    await office.do(it.text)


async def metered(it: Metered, office: Office) -> None:
    await office.do(it.text)


async def hear(it: Posted | Noticed, office: Office) -> None:
    await office.do(f"heard {it.text}")


async def ask(it: Ask, office: Office) -> str:
    return await office.do(it.text)


async def add(it: Add, saga: Saga[Basket], office: Office) -> Send[Add] | None:
    saga.state.count += it.count
    if saga.state.count >= 10:
        saga.complete()
        await office.do(f"basket of {saga.state.count}")
        return None
    return Send(Add(it.basket, 10), delay=HOUR)


async def job(it: Job, flow: Flow, office: Office) -> str:
    first = await flow.step("first", office.do, f"{it.kind} began", undo=office.undo)
    await flow.progress(first)
    await flow.spend(tokens=5)
    match it.kind:
        case "sleeper" | "child" | "doomed":
            await flow.sleep("nap", HOUR)
        case "signalled":
            await flow.sleep("nap", HOUR)
            first = (await flow.wait_for("signal", Posted)).text
        case "listener":
            first = (await flow.wait_for("event", Noticed, key="awaited")).text
        case "latecomer":
            await flow.sleep("nap", HOUR)
            first = (await flow.wait_for("event", Noticed, key="early")).text
        case "parent":
            first = (await flow.map("children", [Job("quick"), Job("child")])).results[1]
        case "approved":
            approval = await flow.approval("vote", approvers=["a", "b"], need=2, timeout=9 * HOUR)
            await flow.progress(approval.tokens)
            first = f"approved: {bool(await approval.wait())}"
        case "failed":
            await flow.step("second", office.do, "dead step")
    return first


async def lead(token: FencingToken, office: Office) -> None:
    office.token = token
    print("leading")


def store_at(url, **options):
    kind = PostgresMessageStore if url.startswith("postgres") else SqliteMessageStore
    return kind(url, **options)


def builder(url, office=None, clock=None, **options):
    office, clock = office or Office(mended=False), clock or ManualClock(START)
    made = Ferrite.builder().message_store(store_at(url, **options)).service(office).clock(clock)
    made.retry(Retry(5, wait=HOUR, on=ConnectionError), Retry(1))
    for handler in say, invoice, hear, ask, add, job:
        made.handler(handler)
    made.queue("held").handler(held, queue="held").handler(metered, limit=RateLimit(1, per=HOUR))
    made.saga(Basket, name="office.basket", key="basket", started_by=Add).agent(lead)
    made.schedule("0 * * * *", lambda due: Say(f"rang at {due:%H:%M}"), name="bell")
    made.workflows(secrets=["a secret that is only for the dumps"]).wake_on(Noticed, key="text")
    return made.publish(Posted).durably_to("queue://post")


def doomed(url):
    """For the process that is killed."""
    socket.gethostname = lambda: "host"
    return builder(url, lease=1).build()


async def tokens_of(run):
    async with aclosing(run.progress()) as frames:
        await anext(frames)
        return await anext(frames)
