"""Putting together the store's counts and the hosts' heartbeats."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from ferrite._phrases import counted
from ferrite.admin.source import Source
from ferrite.admin.views import HostInfo, Minute, QueueInfo, Status
from ferrite.contracts.clock import instant
from ferrite.durability import heartbeat
from ferrite.durability.depths import Depth, measure

_RATE_MINUTES = 5
_OWN = ("ferrite.", "reply:")


async def live_hosts(source: Source) -> list[HostInfo]:
    hosts = []
    rows = await source.fetch(heartbeat.SQL.unexpired, heartbeat.HOSTS, "", source.now())
    for id, body, seen_at in rows:
        # By name, since a host with a newer Ferrite may say more.
        said = json.loads(body)
        started_at = instant(said["started_at"])
        rest = (said[name] for name in ("queues", "addresses", "running", "handled", "failed"))
        hosts.append(HostInfo(id, said["name"], said["pid"], started_at, instant(seen_at), *rest))
    return sorted(hosts, key=lambda host: (host.name, host.pid, host.started_at))


class _History:
    def __init__(self, now: float) -> None:
        self._now = now
        last = int(now // 60)
        self._minutes = range(last - int(heartbeat.HISTORY // 60) + 1, last + 1)
        self._counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self._backlogs: dict[int, dict[str, int] | None] = {}

    async def read(self, source: Source) -> None:
        since = (heartbeat.minute_of(self._minutes[0] * 60), self._now)
        for id, body, _ in await source.fetch(
            heartbeat.SQL.unexpired, heartbeat.THROUGHPUT, *since
        ):
            for name, counts in json.loads(body).items():
                self._counts[name, int(id.split()[0])].update(counts)
        for id, body, _ in await source.fetch(heartbeat.SQL.unexpired, heartbeat.BACKLOGS, *since):
            self._backlogs[int(id)] = json.loads(body)

    def of(self, queue: str, backlog_now: int) -> Iterator[Minute]:
        self._backlogs[self._minutes[-1]] = {queue: backlog_now}
        for minute in self._minutes:
            handled, failed = (self._counts[name, minute][queue] for name in ("handled", "failed"))
            sample = self._backlogs.get(minute)
            backlog = None if sample is None else sample.get(queue, 0)
            yield Minute(instant(minute * 60), handled, failed, backlog)


async def read_status(source: Source, dead: Counter[str], paused: Collection[str]) -> Status:
    now, hosts = source.now(), await live_hosts(source)
    depths, capped = (
        await measure(source.durability.store, now) if source.durability else ({}, False)
    )
    history = _History(now)
    await history.read(source)
    served = {address for host in hosts for address in host.addresses}
    lanes = {each.lane for endpoints in source.dispatcher.registry.values() for each in endpoints}
    names = {*depths, *dead, *paused, *(lane.queue.name for lane in lanes)}
    queues = []
    for name in sorted(names.union(*(host.queues for host in hosts))):
        depth = depths.get(name, Depth())
        if name.startswith(_OWN) and not (depth.backlog or dead[name] or name in paused):
            continue  # Ferrite's own queues matter only when something is stuck in them.
        in_memory = [lane for lane in lanes if lane.queue.name == name and not lane.durable]
        backlog = depth.backlog + sum(lane.running + lane.waiting for lane in in_memory)
        running = sum(host.running.get(name, 0) for host in hosts)
        minutes = list(history.of(name, backlog))
        recent = sum(minute.handled for minute in minutes[-_RATE_MINUTES:])
        queue = QueueInfo(
            name=name,
            durable=not in_memory,
            paused=name in paused,
            backlog=backlog,
            oldest_age=max(0, now - depth.oldest_due_at) if depth.backlog else None,
            running=min(running, depth.backlog) + sum(lane.running for lane in in_memory),
            behind_keys=depth.behind,
            limited=depth.limited,
            unserved=sum(count for address, count in depth.ready.items() if address not in served),
            retrying=depth.retrying,
            scheduled=depth.later,
            dead_letters=dead[name],
            hosts=sum(name in host.queues for host in hosts),
            rate=recent / ((_RATE_MINUTES - 1) * 60 + now % 60),
            history=minutes,
        )
        queues.append(queue)
    return Status(
        at=instant(now),
        backlog=sum(queue.backlog for queue in queues),
        oldest_age=max((q.oldest_age for q in queues if q.oldest_age is not None), default=None),
        retrying=sum(queue.retrying for queue in queues),
        scheduled=sum(queue.scheduled for queue in queues),
        dead_letters=dead.total(),
        capped=capped,
        problems=[text for q in queues for text in _problems(q, depths.get(q.name), served)],
        queues=queues,
        hosts=hosts,
    )


def _problems(queue: QueueInfo, depth: Depth | None, served: set[str]) -> Iterator[str]:
    name = f"Queue {queue.name!r}"
    if queue.paused:
        yield f"{name} is paused, with {queue.backlog:,} waiting."
    elif depth and depth.backlog and not queue.hosts:
        yield f"{name} has {depth.backlog:,} waiting, and no live host consumes it."
    elif depth:
        for address in sorted(depth.ready.keys() - served):
            count = depth.ready[address]
            yield f"{name} has {count:,} for {address!r}, which no live host handles."
    if queue.dead_letters:
        keys = f", and {queue.behind_keys:,} waiting behind keys" if queue.behind_keys else ""
        yield f"{name} has {counted(queue.dead_letters, 'dead letter')}{keys}."
