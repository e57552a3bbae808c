"""The store's operations as blocking functions, each run in one trip to a connection's thread."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ferrite.contracts.errors import ConflictError, LeaseLostError
from ferrite.contracts.store import Advanced, StaleSubscriptionsError, Want
from ferrite.contracts.writes import AppendEntry, FanOut, NewDelivery, SaveRecord, Settlement, Write
from ferrite.durability.queries import load_migrations, load_queries, missing_migrations

SQL = load_queries(__name__, "queries.sql")
MIGRATIONS = load_migrations(__name__)

# The comments keep these apart, in the statement cache, from a handler's, which must be refused.
BEGIN, COMMIT, ROLLBACK = (f"{sql} -- ferrite" for sql in ("BEGIN IMMEDIATE", "COMMIT", "ROLLBACK"))


def translate(sql: str, schema: str) -> str:
    """Portable SQL as SQLite's. The schema becomes a prefix of each name."""
    sql = sql.replace("ferrite.now()", "((julianday('now') - 2440587.5) * 86400)")
    sql = re.sub(r"::\w+(\[\])?", "", sql)
    sql = re.sub(r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))", sql)
    return re.sub(r"\bferrite\.(\w+)", rf'"{schema}_\1"', sql).replace("$", "?")


def scripts(migrations: list[str], schema: str) -> list[str]:
    """The SQL that applies these migrations and counts them."""
    steps = (step for each in migrations for step in (each, SQL.count_migration))
    return [translate(step, schema) for step in (SQL.create_migrations, *steps)]


@contextmanager
def atomically(db: sqlite3.Connection) -> Iterator[None]:
    # IMMEDIATE, since a reader that turns writer fails at once instead of waiting its turn.
    db.execute(BEGIN)
    try:
        yield
        db.execute(COMMIT)
    finally:
        if db.in_transaction:
            db.execute(ROLLBACK)


class Operations:
    def __init__(self, schema: str, lease: float) -> None:
        self._schema = schema
        self._lease = lease
        self._translated: dict[str, str] = {}

    def sql(self, portable: str) -> str:
        if portable not in self._translated:
            self._translated[portable] = translate(portable, self._schema)
        return self._translated[portable]

    def _run(self, db: sqlite3.Connection, sql: str, *args: Any) -> sqlite3.Cursor:
        cursor = db.cursor()
        cursor.row_factory = None  # The connection may be the application's, with its own.
        return cursor.execute(self.sql(sql), args)

    def fetch(self, db: sqlite3.Connection, sql: str, *args: Any) -> list[Any]:
        values = (json.dumps(arg) if isinstance(arg, list | tuple) else arg for arg in args)
        return self._run(db, sql, *values).fetchall()

    def execute_many(self, db: sqlite3.Connection, sql: str, rows: Sequence[Any]) -> None:
        with atomically(db):
            db.executemany(self.sql(sql), rows)

    def migrate(self, db: sqlite3.Connection, allowed: bool, place: str) -> None:
        with atomically(db):
            [(exists,)] = self.fetch(db, SQL.has_migrations, f"{self._schema}_migrations")
            applied = self.fetch(db, SQL.version)[0][0] if exists else 0
            if missing := missing_migrations(MIGRATIONS, applied, allowed, place):
                # Statement by statement, since executescript would commit and let a rival in.
                statement = ""
                for line in "\n".join(scripts(missing, self._schema)).splitlines(keepends=True):
                    statement += line
                    if sqlite3.complete_statement(statement):
                        db.execute(statement)
                        statement = ""

    def commit(
        self, db: sqlite3.Connection, writes: Sequence[Write], now: float
    ) -> list[int | None]:
        with atomically(db):
            return self.write(db, writes, now)

    def write(
        self, db: sqlite3.Connection, writes: Sequence[Write], now: float
    ) -> list[int | None]:
        kinds: dict[type, list[Any]] = defaultdict(list)
        for write in writes:
            kinds[type(write)].append(write)
        if kinds[FanOut] and self.fetch(db, SQL.is_stale, min(kinds[FanOut]).version)[0][0]:
            raise StaleSubscriptionsError("The subscriptions have changed.")
        self._settle(db, kinds[Settlement], now)
        for write in (*kinds[SaveRecord], *kinds[AppendEntry]):
            sql = SQL.append
            if isinstance(write, SaveRecord):
                sql = SQL.update_record if write.version else SQL.create_record
            if not self._run(db, sql, *write, now).rowcount:
                raise ConflictError("Another transaction came first.")
        return [self._add(db, delivery, now) for delivery in kinds[NewDelivery]]

    def _settle(self, db: sqlite3.Connection, settlements: list[Settlement], now: float) -> None:
        done, changed = [], 0
        for each in settlements:
            if each.action == "done":
                done.append(each[:2])
            elif each.action == "wake":
                self._run(db, SQL.wake, each.seq, now)
                changed += 1
            elif each.action in ("hold", "accuse", "acquit"):
                changed += self._run(db, SQL.hold, *each[:3]).rowcount
            else:
                failure = vars(each.failure).values() if each.failure else (None, None, None)
                changed += self._run(db, SQL.settle, *each[:4], *failure, now).rowcount
        if done:
            changed += db.executemany(self.sql(SQL.complete), done).rowcount
        if changed < len(settlements):
            raise LeaseLostError("Another host has claimed the delivery.")

    def _add(self, db: sqlite3.Connection, delivery: NewDelivery, now: float) -> int | None:
        if delivery.receipt and not self._run(db, SQL.remember, delivery.receipt, now).rowcount:
            return None
        return self._run(db, SQL.add, *delivery.parcel, *delivery[1:], now, self._lease).lastrowid

    def claim(
        self, db: sqlite3.Connection, wants: Sequence[Want], connections: int, held: Sequence[int]
    ) -> list[Any]:
        if not self._choose(db, [want._replace(limit=1) for want in wants], 1, held):
            return []  # An idle poll takes no write lock.
        with atomically(db):
            return self.fetch(
                db, SQL.lease, self._choose(db, wants, connections, held), self._lease
            )

    def _choose(
        self, db: sqlite3.Connection, wants: Sequence[Want], connections: int, held: Sequence[int]
    ) -> list[int]:
        groups: dict[tuple[int, int, bool], list[tuple[int, int]]] = defaultdict(list)
        mine = json.dumps(held)
        for want in wants:
            groups[want[1:]] += self.fetch(db, SQL.claimable, want.address, want.limit, mine)
        chosen: list[int] = []
        contested: list[tuple[int, int]] = []
        for (_, limit, transactional), found in groups.items():
            seqs = [seq for _, seq in sorted(found)[:limit]]
            if transactional:
                contested += enumerate(seqs)
            else:
                chosen += seqs
        return chosen + [seq for _, seq in sorted(contested)[:connections]]

    def advance(self, db: sqlite3.Connection, now: float) -> Advanced:
        [(next_due, freed)] = self.fetch(db, SQL.next_due)
        if not freed and (next_due is None or next_due > now):
            return Advanced((), next_due)
        with atomically(db):
            moved = self.fetch(db, SQL.move_due, now)
            addresses = {address for state, address, _, _ in moved if state == "ready"}
            lines = [row[2:] for row in moved if row[0] == "behind"]
            for line in dict.fromkeys(lines + self.fetch(db, SQL.take_freed)):
                addresses.update(address for (address,) in self.fetch(db, SQL.pass_key, *line))
            return Advanced(list(addresses), self.fetch(db, SQL.next_due)[0][0])
