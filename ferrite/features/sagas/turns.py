"""Within a host, the attempts on one saga take turns, so that they do not run only to conflict.

Turns save work, and versions keep the state right. So an attempt that might deadlock by waiting
goes ahead without its turn.
"""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from ferrite.contracts.errors import HostStateError
from ferrite.dispatch.scope import Scope, holds_transaction

#: A record's kind and id.
Key = tuple[str, str]

# A nested call's siblings may take the connection that the turn's holder needs, so it waits only
# this many seconds.
_NESTED_PATIENCE = 1.0


class Turns:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()

    async def take(self, scope: Scope, key: Key) -> None:
        """Hold the saga until the attempt has committed or failed."""
        scope.enter()
        if scope.parent is not None:
            # Calls that run side by side in one attempt must see each other's changes.
            siblings = scope.parent.lock(key)
            await siblings.acquire()
            scope.when_closed(siblings.release)
        root = scope.root
        mine: set[Key] = root.values.setdefault(self, set())
        if key in mine:
            return
        may_wait = not (mine or holds_transaction(or_borrowed=True))
        may_wait &= not self._held_by_callers(root, key)
        mine.add(key)
        lock = self._locks.setdefault(key, asyncio.Lock())
        if may_wait and scope is root:
            await lock.acquire()
            return root.when_closed(lock.release)
        # An unlocked lock may be on its way to a waiter, so even taking that needs a deadline.
        with suppress(TimeoutError):
            async with asyncio.timeout(_NESTED_PATIENCE if may_wait else 0):
                await lock.acquire()
                root.when_closed(lock.release)

    def _held_by_callers(self, root: Scope, key: Key) -> bool:
        """Whether this attempt runs, through `host.bus`, inside another that has some saga."""
        held = False
        outer = root.outer
        while outer is not None:
            theirs = outer.root.values.get(self, ())
            if key in theirs:
                raise HostStateError(
                    "host.bus.invoke() reached the saga that the calling handler has, so the "
                    "caller could never save it. Add a `bus: Bus` parameter and invoke on that."
                )
            held |= bool(theirs)
            outer = outer.outer
        return held
