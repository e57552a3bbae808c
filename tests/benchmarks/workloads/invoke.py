from .. import rigs
from ..measuring import Counter, check, seconds_each
from ..workload import Workload


async def nanoseconds(trial, library, layers=0):
    counter = Counter()
    async with rigs.load(f"{library}_mediator").commands(counter, layers) as (invoke, command):

        async def repeat(times):
            for _ in range(times):
                reply = await invoke(command)
            check("reply", reply, counter.commands)

        seconds = await seconds_each(repeat, trial.size)
    check("commands handled", counter.commands, trial.size)
    check("middleware calls", counter.layers, trial.size * layers)
    return seconds * 1e9


invoke = Workload("invoke", "one command, one service", "ns", 500_000, 10_000)
invoke.row("ferrite", nanoseconds, library="ferrite", target=2)
for peer in "pymediate", "mediatorx", "kerux":
    invoke.peer(peer, nanoseconds, library=peer)
