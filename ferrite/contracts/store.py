"""What a message store does. A store is only SQL: the policy around it is written once, above."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ferrite.contracts.clock import Clock
from ferrite.contracts.errors import ConflictError, StoreError
from ferrite.contracts.lifetime import Check
from ferrite.contracts.transaction import Transaction
from ferrite.contracts.writes import Write

#: In a wake-up, in place of an address: timers or keys have changed, so call `advance`.
ADVANCE = "+"
#: In a wake-up, in place of an address: anything may have changed.
EVERYTHING = "*"


class StaleSubscriptionsError(ConflictError):
    """Subscriptions were recorded after the writer read them. Its transaction is still usable."""


class NoConnectionError(StoreError):
    """No connection could be had, so nothing was tried."""


class HeldError(StoreError):
    """Another open transaction holds a row that a write needs, so nothing was written."""


#: The store's failures and not the message's, which therefore use no attempt.
BLAMELESS = (NoConnectionError, HeldError)


class Want(NamedTuple):
    """Asks for deliveries to one address. The wants of one `group` share their `limit`."""

    address: str
    group: int
    limit: int
    transactional: bool


class Claim(NamedTuple):
    seq: int
    #: Rises with each claim, so that an earlier claimant's settlement is refused.
    fence: int
    address: str
    #: This attempt's number. It counts at the claim, so crashes show.
    attempts: int
    failures: int
    #: How often a claimant vanished with it. See `ferrite.durability.jobs`.
    lapses: int
    message_id: str
    type: str
    meta: str
    body: bytes
    key: str | None
    priority: int
    expires_at: float | None


class Advanced(NamedTuple):
    #: The addresses that have new ready deliveries.
    addresses: Sequence[str]
    #: When `advance` next has work, which may be now.
    next_due: float | None


@runtime_checkable
class MessageStore(Protocol):
    """Failures are `StoreError`. Leases follow the database's clock, whatever `clock` says."""

    lease: float
    #: Whether `open` may change the schema.
    migrate: bool
    #: Seconds for which the inbox remembers a message.
    inbox_retention: float
    #: Seconds between looks for work that no wake-up told of.
    poll_interval: float
    #: How many transactions can be open at once.
    connections: int
    #: Whether an open transaction blocks every other write.
    single_writer: bool
    #: For each type that a handler asks for to get a transaction, the type to give `resource`.
    resources: Mapping[Any, type]

    def beside(self, schema: str) -> "MessageStore":
        """An unopened store on another schema of this one's database."""

    def migrations(self) -> Sequence[str]:
        """For each version of the schema, the script that makes it from the one before."""

    async def open(self, clock: Clock, wake: Callable[[Collection[str]], None] | None) -> None:
        """Connect and migrate. `wake` is called with what others `announce`."""

    async def close(self) -> None: ...

    async def write(self, writes: Sequence[Write]) -> Sequence[int | None]:
        """Commit all or none. Gives each new delivery's seq, or None where the inbox had it.

        Raises `HeldError` sooner than wait long for an id or a record.
        """

    async def begin(self) -> Transaction: ...

    async def join(self, handle: object, *, savepoint: bool) -> Transaction:
        """Work in a caller's transaction, whose own commit then wakes the workers."""

    async def claim(
        self, wants: Sequence[Want], transactional_limit: int, held: Collection[int]
    ) -> Sequence[Sequence[Any]]:
        """Lease ready deliveries, by priority and then age, as rows in `Claim`'s column order.

        Lapsed leases are taken over, except those on the seqs in `held`.
        """

    async def renew(self, leases: Sequence[tuple[int, int]]) -> None:
        """Extend each (seq, fence) that nobody else has claimed, even if it has lapsed."""

    async def advance(self) -> Advanced:
        """Make due deliveries ready, and pass each free key to the next in its line."""

    async def announce(self, addresses: Collection[str]) -> None:
        """Wake the other hosts. Best effort: they poll as well."""

    async def fetch(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        """Read, in the portable SQL that `ferrite.durability.queries` describes."""

    async def execute(self, sql: str, *args: Any) -> Sequence[Sequence[Any]]:
        """Commit one portable statement, and give what it returns."""

    async def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Commit one portable statement for each row, all or none."""

    def checks(self) -> Mapping[str, Check]:
        """What the store knows of its own background connections."""
