"""What goes wrong by mistake names its cause."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from datetime import datetime

import aiosqlite
import pytest

from ferrite import Bus, Command, Ferrite, Flow, HostStateError, Query, Retry, Saga, WiringError
from ferrite.sqlite import SqliteMessageStore
from ferrite.workflows import After, Budget, RunFailedError, idempotency_key

from .kit import Go, Packed, Part


@dataclass
class Ask(Query[int], name="workflows.ask"):
    pass


@dataclass
class Nameless(Command):
    pass


@dataclass
class Tally:
    count: int = 0


def builder():
    return Ferrite.builder().message_store(SqliteMessageStore(":memory:"))


async def plain(command: Go, flow: Flow): ...
async def with_connection(command: Go, flow: Flow, db: aiosqlite.Connection): ...
async def with_saga(command: Go, flow: Flow, saga: Saga[Tally]): ...
async def with_query(query: Ask, flow: Flow): ...
async def with_no_name(command: Nameless, flow: Flow): ...
def not_async(command: Go, flow: Flow): ...


@pytest.mark.parametrize(
    ("wire", "text"),
    [
        (lambda: Ferrite.builder().handler(plain), "message_store"),
        (lambda: Ferrite.builder().wake_on(Packed, key="order"), "needs a message store"),
        (lambda: builder().handler(with_connection), "flow.transaction"),
        (lambda: builder().handler(with_query), "make it a Command"),
        (lambda: builder().handler(with_no_name), "no wire name"),
        (lambda: builder().handler(not_async), "async def"),
        (lambda: builder().queue("default", durable=False).handler(plain), "durable queue"),
        (lambda: builder().wake_on(Packed, key="odrer"), "no field 'odrer'"),
        (
            lambda: builder().saga(Tally, name="t", key="n", started_by=Go).handler(with_saga),
            "cannot have a Saga",
        ),
    ],
)
def test_at_build(wire, text):
    with pytest.raises(WiringError, match=text):
        wire().build()


async def nothing() -> None: ...


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda flow: flow.step("a", nothing()), "Pass it uncalled"),
        (lambda flow: flow.step("a#2", nothing), "cannot hold #"),
        (lambda flow: flow.step("a", nothing, retry=3), "retry= takes"),
        (lambda flow: flow.step("a", lambda: flow.sleep("b", 1)), "from inside a step"),
        (lambda flow: flow.sleep("a", -1), "zero or more"),
        (lambda flow: flow.sleep_until("a", datetime(2030, 1, 1)), "naive"),
        (lambda flow: flow.wait_for("a", Packed("t")), "takes the class"),
        (lambda flow: flow.wait_for("a", Packed, key=1), r"\.wake_on\(Packed"),
        (lambda flow: flow.approval("a", timeout=1), "no default"),
        (lambda flow: flow.approval("a", timeout=1, approvers=["x", "x"], need=2), "need must"),
        (lambda flow: flow.child("a", Part(1)), "not a workflow"),
        (lambda flow: flow.map("a", [], concurrency=0), "concurrency must"),
        (lambda flow: flow.map("a", [], tolerate=10), "share from 0 to 1"),
        (lambda flow: flow.graph("a", {"x": After("x", Go)}), "cycle: x -> x"),
        (lambda flow: flow.graph("a", {"x": After("y", Go)}), "not in the graph"),
        (lambda flow: flow.spend(tokens=-1), "zero or more"),
        (lambda flow: idempotency_key(), "flow.step"),
    ],
)
async def test_in_a_workflow(call, text):
    async def go(command: Go, flow: Flow):
        await call(flow)

    async def part(command: Part) -> int:
        return 0

    async with builder().handler(go, retry=Retry(1)).handler(part).build() as host:
        with pytest.raises(RunFailedError, match=text):
            await (await host.bus.start(Go())).result(10)


async def test_at_the_bus():
    async def part(command: Part, bus: Bus) -> int:
        return await (await bus.start(Go())).result()

    with pytest.raises(WiringError, match="need a store"):
        Ferrite.builder().build().bus.run("r")
    with pytest.raises(ValueError, match="soft no greater than hard"):
        Budget(soft=2, hard=1)
    async with builder().handler(plain).handler(part).build() as host:
        with pytest.raises(HostStateError, match="cannot be awaited here"):
            await host.bus.invoke(Part(1))
        with pytest.raises(TypeError, match="timeout= is not an option"):
            await host.bus.start(Go(), timeout=1)
        with pytest.raises(TypeError, match="a Budget for each unit"):
            await host.bus.start(Go(), budget={"tokens": 5})
        with pytest.raises(TypeError, match="is an event"):
            await host.bus.start(Packed("t"))
        assert not await host.workflows.list()


async def test_a_flow_that_outlives_its_pass_is_refused():
    kept = []

    async def go(command: Go, flow: Flow):
        kept.append(flow)

    async with builder().handler(go).build() as host:
        await (await host.bus.start(Go())).result(10)
        with pytest.raises(HostStateError, match="has ended"):
            await asyncio.wait_for(kept[0].step("late", nothing), 10)


def test_a_mediator_loads_no_workflows():
    code = "import ferrite, sys; ferrite.Ferrite.builder().build(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"workflows" not in loaded
