"""Checking a handler's return annotation against its message's declared reply."""

from dataclasses import dataclass, field
from types import NoneType
from typing import Any, get_args

from ferrite.contracts.cascades import Cascade
from ferrite.contracts.errors import Problem
from ferrite.contracts.messages import Command, Event, Message, StreamQuery, reply_type
from ferrite.dispatch.results import RETURN_FIX, ResultShape
from ferrite.wiring.annotations import alternatives, class_of, is_a, may_fit, produced, show
from ferrite.wiring.signatures import ABSENT, BROKEN, Signature


@dataclass
class Returns:
    """A return annotation, taken apart."""

    replies: list[Any] = field(default_factory=list)
    emits: list[type] = field(default_factory=list)
    #: Whether it may return a tuple that holds cascades, and one that is the reply itself.
    framed_tuple: bool = False
    reply_tuple: bool = False
    malformed: bool = False

    @staticmethod
    def of(annotation: Any) -> "Returns":
        returns = Returns()
        if annotation is not ABSENT and annotation is not BROKEN:
            for each in alternatives(annotation):
                returns._add(each)
        return returns

    def _add(self, annotation: Any) -> None:
        items = [alternatives(item) for item in get_args(annotation) if item is not ...]
        holds_cascades = any(is_a(each, Cascade) for item in items for each in item)
        if is_a(annotation, Cascade):
            self._add_place([annotation], first=True)
        elif holds_cascades and class_of(annotation) is tuple:
            self.framed_tuple = True
            for position, item in enumerate(items):
                self._add_place(item, first=position == 0)
        else:
            self.malformed |= holds_cascades
            self.reply_tuple |= class_of(annotation) is tuple
            self.replies.append(annotation)

    def _add_place(self, members: list[Any], first: bool) -> None:
        for member in members:
            if is_a(member, Cascade):
                named = (class_of(each) for arg in get_args(member) for each in alternatives(arg))
                self.emits += [each for each in named if each not in (None, Command, Event)]
                member = NoneType
            if first:
                self.replies.append(member)
            elif not may_fit(member, NoneType):
                self.malformed = True


def result_shape(message_type: type, returns: Returns, where: str) -> ResultShape:
    declared = alternatives(reply_type(message_type))
    classes = {class_of(each) for each in declared}
    if issubclass(message_type, StreamQuery):
        return ResultShape(where, reply_due=True)
    admits_tuple = may_fit(tuple, reply_type(message_type))
    # `tuple[tuple[int, int], Publish[X] | None]` says that even `((1, 2), None)` is not the reply.
    tuple_is_reply = admits_tuple and (returns.reply_tuple or not returns.framed_tuple)
    plain = {each for each in classes if each and each is not tuple and not is_a(each, Cascade)}
    return ResultShape(where, declared != [NoneType], tuple_is_reply, frozenset({NoneType, *plain}))


def check_returns(signature: Signature, returns: Returns, takes: list[type]) -> list[Problem]:
    def problem(what: str, fix: str) -> list[Problem]:
        return [Problem(what, signature.where, fix)]

    streams = [issubclass(each, StreamQuery) for each in takes]
    if any(streams):
        if signature.style != "async generator" or not all(streams):
            return problem(
                f"{show(takes[0])} is a StreamQuery, so its handler must be an async generator.",
                "write `async def` with `yield`, and take no other kind of message there.",
            )
        replies = [produced(signature.returns) or Any]
    elif signature.style in ("generator", "async generator"):
        return problem(
            f"The handler of {show(takes[0])} is a generator, which would never run.",
            f"derive the message from StreamQuery, or {RETURN_FIX}",
        )
    else:
        replies = returns.replies
    if returns.malformed:
        return problem(f"A handler cannot return {show(signature.returns)}.", RETURN_FIX)
    declared = [reply_type(each) for each in takes]
    wrong = [reply for reply in replies if not any(may_fit(reply, each) for each in declared)]
    if not wrong:
        return []
    fix = "change the return annotation, or the reply type in the message's base class."
    if is_a(wrong[0], Message) and declared[0] is NoneType:
        fix = f"wrap it: return {'Publish' if is_a(wrong[0], Event) else 'Send'}(...)."
    elif issubclass(takes[0], Event):
        fix = "return None, Publish(...) or Send(...); nobody waits for a subscriber's reply."
    return problem(
        f"The return annotation {show(signature.returns)} contradicts {show(takes[0])}, "
        f"whose reply is {show(declared[0])}.",
        fix,
    )
