"""How far the process's peak memory rises after the first tenth of the messages."""

from .. import rigs
from ..measuring import Counter, check, peak_mebibytes
from ..workload import Workload


async def growth(trial, publish):
    rig, counter = rigs.load("ferrite_mediator"), Counter()
    async with rig.cascading_host(counter) as host:
        call, message = (host.bus.publish, rig.Added) if publish else (host.bus.invoke, rig.Add)
        peaks = []
        for count in trial.size // 10, trial.size - trial.size // 10:
            # The caller never pauses, so only back-pressure keeps the queues short.
            for _ in range(count):
                await call(message(1))
            await host.bus.wait_until_settled()
            peaks.append(peak_mebibytes())
    check("events handled", counter.events, 3 * trial.size)
    trial.notes["MiB in all"] = peaks[1]
    return peaks[1] - peaks[0]


memory = Workload(
    "memory",
    "growth over in-process messages, 3 subscribers each",
    "MiB",
    size=1_000_000,
    quick_size=120_000,  # A tenth of it must fill the default queue, or that counts as growth.
    rounds=1,
)
memory.row("ferrite, invoke with a cascade", growth, publish=False, limit=2)
memory.row("ferrite, publish", growth, publish=True, limit=2)
