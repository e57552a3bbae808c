"""Approvals: waits that people end, each with a token of their own."""

from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter

from ferrite.contracts.clock import instant
from ferrite.features.workflows.errors import InvalidTokenError, WaitTimeoutError
from ferrite.features.workflows.execution import Execution
from ferrite.features.workflows.journal import Call
from ferrite.features.workflows.state import Change, Entry, Poll, Wait
from ferrite.features.workflows.tokens import Claims, Signer


@dataclass(frozen=True)
class Vote:
    #: Empty where the approval named no approvers.
    approver: str
    approved: bool
    comment: str
    at: datetime


@dataclass(frozen=True)
class Decision:
    """True if enough approvers approved, and false if one rejected first."""

    approved: bool
    votes: tuple[Vote, ...]

    def __bool__(self) -> bool:
        return self.approved


@dataclass(frozen=True)
class Ballot:
    """What a token is for."""

    run_id: str
    name: str
    approver: str
    expires_at: datetime


class Approval:
    """An open question. Send its tokens out in a step, and then `wait()`."""

    def __init__(self, execution: Execution, name: str, begun: Entry, signer: Signer) -> None:
        self._execution = execution
        self._name = name
        self._until: float = begun.details["until"]
        self._number: int = begun.details["number"]
        self.expires_at = instant(self._until)
        #: By approver.
        self.tokens = {
            approver: signer.sign(Claims(execution.id, execution.state.nonce, self._number, index))
            for index, approver in enumerate(begun.details["approvers"])
        }

    @property
    def token(self) -> str:
        """The token of an approval that has one approver."""
        if len(self.tokens) > 1:
            raise ValueError("Each approver has a token. Use approval.tokens[approver].")
        return next(iter(self.tokens.values()))

    async def wait(self) -> Decision:
        """Wait for the decision. Raises `WaitTimeoutError` once the tokens have expired."""
        return await self._execution.call(self._name, "approval", self._decision)

    async def _decision(self, call: Call) -> Decision:
        execution = self._execution

        def expire(change: Change) -> None:
            if call.ended is None:
                change.state.polls.pop(self._number, None)
                change.record("timed out", self._name)

        await execution.block(Wait("approval", self._name, self._until), lambda: call.ended)
        if call.ended is None:
            await execution.checkpoint(expire)
        assert call.ended is not None
        if call.ended.kind == "timed out":
            error = WaitTimeoutError(f"The approval {self._name!r} was not decided in time.")
            execution.fail(self._name, error, final=True)
        votes = (Vote(**each.details, at=instant(each.at)) for each in call.votes)
        return Decision(call.ended.details["approved"], tuple(votes))


def open_poll(
    name: str, call: Call, approvers: list[str], need: int, timeout: float, change: Change
) -> None:
    number, until = change.state.next_number(), change.now + timeout
    if call.last_begun is not None:
        # A retried run keeps its tokens, since the step that sent them will not run again.
        # They keep their expiry too: one that has run out must never work again.
        kept = itemgetter("number", "approvers", "need", "until")
        number, approvers, need, until = kept(call.last_begun.details)
    voted = [each.details["approver"] for each in call.votes]
    change.state.polls[number] = Poll(name, approvers, need, until, voted)
    change.record("approval", name, number=number, approvers=approvers, need=need, until=until)


def ballot(change: Change, claims: Claims) -> Ballot:
    poll = change.state.polls.get(claims.poll)
    if poll is None or claims.nonce != change.state.nonce:
        raise InvalidTokenError("The token's approval is over: decided, expired or abandoned.")
    if poll.until <= change.now:
        raise InvalidTokenError("The token has expired.")
    if poll.approvers[claims.approver] in poll.voted:
        raise InvalidTokenError("The token has been used.")
    return Ballot(change.id, poll.name, poll.approvers[claims.approver], instant(poll.until))


def vote(change: Change, claims: Claims, approved: bool, comment: str) -> Ballot:
    cast, poll = ballot(change, claims), change.state.polls[claims.poll]
    poll.voted.append(cast.approver)
    change.record("vote", poll.name, approver=cast.approver, approved=approved, comment=comment)
    if not approved or len(poll.voted) >= poll.need:
        del change.state.polls[claims.poll]
        change.record("decided", poll.name, approved=approved)
        change.wake()
    return cast
