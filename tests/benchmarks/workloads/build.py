from dataclasses import make_dataclass
from time import perf_counter

from ..measuring import Counter, check
from ..workload import Workload


def handler_for(message_type):
    async def handle(command: message_type, counter: Counter) -> int:
        counter.commands += command.amount
        return counter.commands

    handle.__name__ = handle.__qualname__ = f"handle_{message_type.__name__}"
    return handle


async def seconds(trial):
    from ferrite import Command, Ferrite

    types = [
        make_dataclass(f"Add{n}", [("amount", int)], bases=(Command[int],), frozen=True)
        for n in range(trial.size)
    ]
    handlers, counter = list(map(handler_for, types)), Counter()
    began = perf_counter()
    builder = Ferrite.builder().service(counter)
    for handler in handlers:
        builder = builder.handler(handler)
    host = builder.build()
    elapsed = perf_counter() - began
    for message_type in types:
        await host.bus.invoke(message_type(1))
    check("commands handled", counter.commands, trial.size)
    return elapsed


build = Workload("build", "registering handlers, then build()", "s", 2_000, 200)
build.row("ferrite", seconds, limit=1)
