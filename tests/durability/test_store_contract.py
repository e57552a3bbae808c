"""What every `MessageStore` does, whatever its SQL."""

import asyncio
import random
from dataclasses import dataclass

import pytest

from ferrite.contracts.dead_letters import Failure
from ferrite.contracts.errors import ConflictError, LeaseLostError, StoreError
from ferrite.contracts.store import Claim, MessageStore, StaleSubscriptionsError, Want
from ferrite.contracts.writes import (
    AppendEntry,
    FanOut,
    NewDelivery,
    Parcel,
    SaveRecord,
    Settlement,
)
from ferrite.durability.records import list_records, read_record
from ferrite.testing import ManualClock

FAILURE = Failure("ValueError", "bad", "trace")


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def store(database, clock):
    store = database.store()
    await store.open(clock, None)
    yield store
    await store.close()


def new(address="a", *, key=None, priority=0, body=b"{}", **rest):
    return NewDelivery(Parcel("id", "type", "{}", body, key, priority), address, "to", "q", **rest)


async def claim(store, limit=100, address="a", held=()):
    rows = await store.claim([Want(address, 0, limit, False)], 0, held)
    return sorted(map(Claim._make, rows))


async def lapse(store):
    for table in ("deliveries", "renewals"):
        await store.execute(f"UPDATE ferrite.{table} SET lease_until = 1 WHERE lease_until > 1")


def settle(claim, action="done", due_at=None):
    failed = action in ("retry", "dead", "dead_free")
    return Settlement(claim.seq, claim.fence, action, due_at, FAILURE if failed else None)


async def test_a_claim_carries_the_parcel_and_excludes_other_claims(store):
    assert isinstance(store, MessageStore)
    parcel = Parcel("it's", "type", '{"a":"é"}', bytes(range(256)), None, -3, 1234.5)
    [seq] = await store.write([NewDelivery(parcel, "a", "to", "q")])
    assert await claim(store, address="b") == []
    assert await claim(store) == [Claim(seq, 1, "a", 1, 0, 0, *parcel)]
    assert await claim(store) == []


async def test_wants_share_their_groups_limit_and_the_connections(store):
    await store.write([new(address) for address in "abcd" for _ in range(5)])
    wants = [Want("a", 0, 7, False), Want("b", 0, 7, False)]
    wants += [Want("c", 1, 5, True), Want("d", 2, 5, True)]
    got = sorted(row[2] for row in await store.claim(wants, 4, []))
    assert "".join(got) == "aaaaabbccdd"


async def test_racing_claims_take_each_delivery_once(database, store, clock):
    rival = database.store()
    await rival.open(clock, None)
    seqs = await store.write([new() for _ in range(200)])
    claims = await asyncio.gather(*(claim(each, 10) for each in [store, rival] * 12))
    await rival.close()
    assert sorted(each.seq for batch in claims for each in batch) == list(seqs)


async def test_a_lease_is_lost_only_to_another_claim(store):
    await store.write([new()])
    [first] = await claim(store)
    await lapse(store)
    assert await claim(store, held=[first.seq]) == []
    await store.renew([first[:2]])
    assert await claim(store) == []

    await lapse(store)
    [second] = await claim(store)
    assert (second.attempts, second.failures, second.lapses) == (2, 0, 1)
    for action in ("done", "hold", "retry", "put_off", "dead", "accuse"):
        with pytest.raises(LeaseLostError):
            await store.write([settle(first, action)])
    await lapse(store)
    await store.renew([first[:2]])
    [third] = await claim(store)
    await lapse(store)
    await store.write([settle(third)])


async def test_a_write_is_all_or_none(database, store):
    writes = [new(receipt=b"r"), SaveRecord("kind", "id", 0, "open", b"")]
    with pytest.raises(LeaseLostError):
        await store.write([*writes, Settlement(99, 1, "done")])
    with pytest.raises(StaleSubscriptionsError):
        await store.write([*writes, FanOut(-1)])
    for table in ("deliveries", "inbox", "records"):
        assert await database.count(f"ferrite.{table}") == 0


async def test_a_delivery_stored_as_leased_is_its_writers(store):
    [seq] = await store.write([new(leased=True)])
    assert await claim(store) == []
    await store.write([Settlement(seq, 1, "done")])


async def test_records_are_versioned_and_their_logs_only_grow(store):
    await store.write([SaveRecord("k", "1", 0, "open", b"a"), AppendEntry("k", "1", "x", b"1")])
    for stale in (SaveRecord("k", "1", 0, "", b""), AppendEntry("k", "1", "x", b"2")):
        with pytest.raises(ConflictError):
            await store.write([stale])
    await store.write([SaveRecord("k", "1", 1, "shut", b"b"), AppendEntry("k", "1", "y", b"2")])
    assert (await read_record(store, "k", "1"))[:4] == ("1", 2, "shut", b"b")
    assert await list_records(store, "k", status="open") == []
    entries = await store.fetch("SELECT position, name, body FROM ferrite.entries ORDER BY name")
    assert list(map(tuple, entries)) == [(1, "x", b"1"), (2, "y", b"2")]


async def test_a_transaction_shows_nothing_before_its_commit(database, store):
    for text, commit in (("a", False), ("b", True)):
        transaction = await store.begin()
        db = await transaction.resource(database.Connection)
        await db.execute(f"INSERT INTO notes VALUES ('{text}')")
        await transaction.savepoint()
        await db.execute("INSERT INTO notes VALUES ('undone')")
        await transaction.undo()
        assert await database.notes() == []
        if commit:
            await transaction.commit([new()])
        await transaction.rollback()
    assert (await database.notes(), await database.count()) == (["b"], 1)


async def test_a_closed_store_says_so_and_opens_again(store, clock):
    with pytest.raises(StoreError, match="Give each its own"):
        await store.open(clock, None)
    await store.write([new()])
    await store.close()
    with pytest.raises(StoreError, match="closed"):
        await claim(store)
    await store.open(clock, None)
    assert len(await claim(store)) == 1


@dataclass
class Row:
    seq: int
    address: str
    key: str | None
    priority: int
    due_at: float
    state: str
    holds_key: bool = False
    lease: str | None = None
    fence: int = 0
    attempts: int = 0
    failures: int = 0


class Model:
    """The contract in plain Python. Each step does one thing to it and to the store."""

    def __init__(self, store, clock, seed):
        self.store, self.clock, self.random = store, clock, random.Random(seed)
        self.rows, self.receipts, self.claims = {}, set(), []

    async def add(self):
        pick, now = self.random.choice, self.clock.time()
        for_store = [
            new(
                pick("ab"),
                key=pick([None, "x", "y"]),
                priority=pick([0, 0, 1]),
                due_at=pick([None, None, now + 1, now + 3]),
                receipt=pick([None, bytes([self.random.randrange(20)])]),
            )
            for _ in range(pick([1, 1, 3]))
        ]
        for each, seq in zip(for_store, await self.store.write(for_store), strict=True):
            assert (seq is None) == (each.receipt in self.receipts)
            if each.receipt:
                self.receipts.add(each.receipt)
            if seq is not None:
                key, priority = each.parcel[4:6]
                state = "timer" if key or each.due_at else "ready"
                self.rows[seq] = Row(seq, each.address, key, priority, each.due_at or now, state)

    async def claim(self):
        address, limit = self.random.choice("ab"), self.random.randint(1, 4)
        free = [r for r in self.having("ready") if r.address == address and r.lease != "held"]
        claims = await claim(self.store, limit, address)
        # Within a priority, a store may count age from the send or from when it became ready.
        chosen = [row for row in free if row.seq in {each.seq for each in claims}]
        assert sorted(-r.priority for r in chosen) == sorted(-r.priority for r in free)[:limit]
        for row in chosen:
            row.lease, row.fence, row.attempts = "held", row.fence + 1, row.attempts + 1
        expected = sorted((r.seq, r.fence, r.address, r.attempts, r.failures) for r in chosen)
        assert [each[:5] for each in claims] == expected
        self.claims += claims

    async def settle(self):
        if not self.claims:
            return
        pick = self.random.choice
        claim = self.claims.pop(self.random.randrange(len(self.claims)))
        action = pick(["done"] * 4 + ["retry", "put_off", "park", "dead_free", "dead"])
        due_at = None if action[0] == "d" else pick([None, self.clock.time() + 2])
        write, row = settle(claim, action, due_at), self.rows.get(claim.seq)
        if row is not None and row.fence == claim.fence:
            await self.store.write([write])
            row.lease, row.fence, row.due_at = None, row.fence + 1, due_at or row.due_at
            row.state = "dead" if "dead" in action else "timer" if due_at else "ready"
            row.holds_key &= action != "dead_free"
            row.failures += write.failure is not None
            row.attempts -= write.failure is None
            if action == "done":
                del self.rows[row.seq]
        with pytest.raises(LeaseLostError):  # Stale from the start, or now that it is written.
            await self.store.write([write])

    async def advance(self):
        await self.clock.advance(self.random.choice([0, 1]))
        woken = set()
        for row in self.having("timer"):
            if row.due_at <= self.clock.time():
                row.state = "behind" if row.key and not row.holds_key else "ready"
                woken |= {row.address} if row.state == "ready" else set()
        for row in sorted(self.having("behind"), key=lambda row: (row.due_at, row.seq)):
            if not any(other.holds_key and other.key == row.key for other in self.rows.values()):
                row.state, row.holds_key = "ready", True
                woken.add(row.address)
        addresses, next_due = await self.store.advance()
        assert set(addresses) == woken
        assert next_due == min((row.due_at for row in self.having("timer")), default=None)

    async def lapse(self):
        await lapse(self.store)
        for row in self.rows.values():
            row.lease = row.lease and "lapsed"

    async def renew(self):
        if self.claims:
            await self.store.renew([each[:2] for each in self.claims])
        for each in self.claims:
            if each.seq in self.rows and self.rows[each.seq].fence == each.fence:
                self.rows[each.seq].lease = "held"

    async def discard(self):
        await self.store.execute("DELETE FROM ferrite.deliveries WHERE state = 'dead'")
        for row in self.having("dead"):
            del self.rows[row.seq]

    def having(self, state):
        return [row for row in self.rows.values() if row.state == state]


@pytest.mark.parametrize("seed", range(3))
async def test_random_histories_match_the_model(store, clock, seed):
    model = Model(store, clock, seed)
    steps = [model.add, model.claim, model.settle, model.advance]
    steps += [model.lapse, model.renew, model.discard]
    for step in model.random.choices(steps, [4, 8, 12, 5, 1, 1, 1], k=500):
        await step()
    left = await store.fetch("SELECT seq, fence FROM ferrite.deliveries ORDER BY seq")
    assert [tuple(row) for row in left] == [(row.seq, row.fence) for row in model.rows.values()]
