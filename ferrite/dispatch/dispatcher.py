"""The attempt runner: handler, middleware, provider cleanup, completion, commit, cascades."""

import asyncio
import sys
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import dropwhile
from typing import Any, Literal

from ferrite.contracts.clock import Clock
from ferrite.contracts.envelope import Envelope, blank, for_attempt
from ferrite.contracts.errors import ConflictError, HostStateError, WiringError
from ferrite.contracts.messages import Event
from ferrite.contracts.runs import Runs
from ferrite.contracts.writes import Write
from ferrite.dispatch.chain import Endpoint
from ferrite.dispatch.lanes import in_background
from ferrite.dispatch.local import LocalQueues
from ferrite.dispatch.outbox import Observer, Outbox, Remote
from ferrite.dispatch.outcomes import DONE, Ended, Outcome, after_failure
from ferrite.dispatch.registry import Registry
from ferrite.dispatch.retry import next_delay
from ferrite.dispatch.scope import Scope, current, scope_of
from ferrite.dispatch.shield import cancelling, uninterrupted

State = Literal["unstarted", "running", "stopping", "stopped"]


class Dispatcher:
    #: Whether `Bus.invoke` may call a chain itself, where `invoke` here would add nothing.
    allows_shortcuts = True

    def __init__(self, registry: Registry, clock: Clock) -> None:
        self.registry = registry
        self.clock = clock
        self.local = LocalQueues(self)
        self.state: State = "running"
        self.outbox: Outbox | None = None
        self.runs: Runs | None = None
        #: For the commands and queries that another application handles.
        self.remotes: dict[type, Remote] = {}
        #: Commands that are routed when sent, though this host has a handler for them.
        self.sent_away: set[type] = set()
        self.observers: list[Observer] = []
        #: Counts up as messages leave, which tells a check of the store that it may be out of date.
        self.releases = 0

    def require_running(self) -> None:
        if self.state == "running":
            return
        if self.state == "unstarted":
            raise HostStateError(
                "This host has a message store, a transport or a lifespan, so it must be started "
                "first. Use `async with host:` or `await host.start()`."
            )
        if self.state == "stopped" or not (inside_handler() or inside_invoke()):
            raise stopped()

    def require_outbox(self) -> Outbox:
        if self.outbox is None:
            raise no_store()
        return self.outbox

    async def attempt(
        self,
        endpoint: Endpoint,
        envelope: Envelope,
        number: int,
        failures: int,
        completion: Write | None = None,
    ) -> Outcome:
        """Run one background attempt. If it has anything to commit, `completion` goes with it."""
        own = None
        try:
            if endpoint.direct is not None:
                result = await endpoint.direct(envelope.message)
                if result is None:
                    return DONE
                own = for_attempt(envelope, number)
                endpoint.collect(result, own)
            else:
                own = for_attempt(envelope, number)
                own._completion, own._awaited = completion, False
                await self.call(endpoint, own)
            scope: Scope | None = own._scope
            if scope is None:
                return DONE
            await self.finish(scope, completion)
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:
            if not (own is not None and own._scope is not None and own._scope.succeeded):
                if isinstance(error, asyncio.CancelledError) and cancelling():
                    return Ended.ABANDONED
                return after_failure(endpoint.handler.retry, error, failures + 1)
        return DONE if completion is None else Ended.COMMITTED

    def wrap_attempts(self, around: Callable[..., Any]) -> None:
        """At build: have `attempt(*args)` call `around(attempt, *args)`."""
        self.attempt = partial(around, self.attempt)  # type: ignore[method-assign]

    async def invoke(self, endpoint: Endpoint, envelope: Envelope, transaction: object) -> Any:
        """Run a chain in the caller's task, again where a retry rule says so."""
        failures = 0
        while True:
            committing = False
            try:
                if transaction is not None:
                    joined = await self.require_outbox().join(transaction)
                    borrower = scope_of(envelope)
                    borrower.transaction, borrower.borrowed = joined, True
                    borrower.enter()
                reply = await self.call(endpoint, envelope)
                scope: Scope | None = envelope._scope
                if scope is not None:
                    committing = True
                    await self.finish(scope)
                return reply
            except ConflictError:
                # Nothing was written. A caller's transaction may be unable to see the newer state.
                if not committing or transaction is not None:
                    raise
                delay: float | None = 0
            except Exception as error:
                # A commit that raised may have happened all the same.
                if committing and envelope._scope.reached_commit:
                    raise
                failures += 1
                delay = next_delay(endpoint.handler.retry, error, failures)
                if delay is None:
                    raise
            await self.sleep(delay or 0)
            envelope = for_attempt(envelope, failures + 1)

    async def sleep(self, delay: float) -> None:
        if not delay:
            return await asyncio.sleep(0)
        rested = asyncio.Event()
        timer = self.clock.call_at(self.clock.time() + delay, rested.set)
        try:
            await rested.wait()
        finally:
            timer.cancel()

    async def call(self, endpoint: Endpoint, envelope: Envelope) -> Any:
        """Run a chain, and undo its scope if it raises. Otherwise the caller must `finish` that."""
        try:
            return await endpoint.chain(envelope)
        except BaseException as error:
            if envelope._scope is not None:
                await envelope._scope.abort(error)
            raise

    def call_nested(self, endpoint: Endpoint, envelope: Envelope) -> Awaitable[Any]:
        """Run a chain inside another attempt, which ends it."""
        return endpoint.chain(envelope)

    def step(self, name: str, envelope: Envelope) -> AbstractContextManager[None]:
        """Encloses a named part of an attempt, for a dispatcher that reports what it does."""
        return nullcontext()

    def prepare(self, envelope: Envelope) -> None:
        """Its last chance to add headers to a message that is stored without `check`."""

    async def cascade(self, endpoint: Endpoint, message: Any, result: Any) -> Any:
        """End an `invoke` whose handler needed no envelope, and give the reply in its result."""
        envelope = blank(Envelope)
        envelope.message = message
        if self.outbox is not None:
            reply = endpoint.collect(result, envelope)
            if envelope._scope is not None:
                await self.finish(envelope._scope)
            return reply
        # With nothing to clean up or commit, the cascades need no scope.
        reply, following = endpoint.shape.split(result, envelope)
        self.require_destinations(following)
        try:
            if self.local.full_lane(following):
                await self._wait_for_room(following)
        finally:
            self.release(following)
        return reply

    async def finish(self, scope: Scope, completion: Write | None = None) -> None:
        """End an attempt whose chain succeeded."""
        try:
            if scope.cleanups or self.outbox is not None:
                # Once a cleanup may have committed something, the cascades must follow it.
                await uninterrupted(self._commit(scope, completion))
            else:
                self.require_destinations(scope.held)
                scope.succeeded = True
            if scope.held and self.local.full_lane(scope.held):
                scope.close()
                await self._wait_for_room(scope.held)
        finally:
            scope.close()
            if scope.succeeded:
                self.release(scope.held)

    async def _commit(self, scope: Scope, completion: Write | None) -> None:
        try:
            try:
                # Before the cleanups, so that they see the failure and do not commit.
                for envelope in scope.held:
                    await self.check(envelope)
            except BaseException as error:
                await scope.clean_up(error)
                raise
            await scope.clean_up(None)
            if scope.transaction is not None:
                # Apart from the commit, since a failure here is certain and so may be retried.
                await scope.transaction.flush()
            scope.reached_commit = True
            writes = scope.writes if completion is None else [*scope.writes, completion]
            if self.outbox is not None:
                await self.outbox.commit(scope.held, writes, scope.transaction)
            scope.succeeded = True
        except BaseException:
            if scope.transaction is not None:
                await scope.transaction.rollback()
            raise
        finally:
            if scope.decided is not None:
                scope.decided.set()

    async def _wait_for_room(self, envelopes: Sequence[Envelope]) -> None:
        """Hold up a caller whose cascades are to be released whatever happens meanwhile."""
        try:
            await self.local.wait_for_room(envelopes)
        except HostStateError:
            return  # The handler has succeeded, so its caller gets the reply.

    async def check(self, envelope: Envelope) -> None:
        """Raise if the message could not be delivered."""
        if self.outbox is None:
            self.require_destinations((envelope,))
        else:
            await self.outbox.check(envelope)

    def require_destinations(self, envelopes: Sequence[Envelope]) -> None:
        for envelope in envelopes:
            message = envelope.message
            if not isinstance(message, Event):
                self.registry.only(type(message))

    async def emit(self, envelope: Envelope, transaction: object) -> None:
        """Publish or send from outside any attempt."""
        self.require_running()
        envelopes = (envelope,)
        if transaction is not None:
            await self.require_outbox().commit_within(envelope, transaction)
            return self.release(envelopes)
        await self.check(envelope)
        if self.local.full_lane(envelopes):
            await self.local.wait_for_room(envelopes)
            if self.state == "stopped":
                raise stopped()
        if self.outbox is None:
            return self.release(envelopes)
        await uninterrupted(self._store_and_release(self.outbox, envelopes))

    async def _store_and_release(self, outbox: Outbox, envelopes: Sequence[Envelope]) -> None:
        await outbox.commit(envelopes, (), None)
        self.release(envelopes)

    def release(self, envelopes: Sequence[Envelope]) -> None:
        self.releases += 1
        if self.sent_away:
            self.local.accept([e for e in envelopes if type(e.message) not in self.sent_away])
        else:
            self.local.accept(envelopes)
        for observer in self.observers:
            for envelope in envelopes:
                observer.released(envelope)


def inside_handler() -> bool:
    scope = current.get()
    return in_background.get() or (scope is not None and scope.open)


def inside_invoke() -> bool:
    """Whether the application's code that called Ferrite is itself running under a bus call.

    `invoke` has no time to leave a mark, so this reads the stack. Only stopping needs it.
    """
    frames = traceback.walk_stack(sys._getframe())
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
    return "ferrite.dispatch.bus" in dropwhile(lambda name: name.startswith("ferrite."), modules)


def stopped() -> HostStateError:
    return HostStateError(
        "The host is stopped, so it takes no more messages. Make this call inside "
        "`async with host:`, or call `await host.start()` first."
    )


def no_store() -> WiringError:
    return WiringError(
        "transaction= needs a message store to write to. "
        "Add .message_store(...) where you build the host."
    )
