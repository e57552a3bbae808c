"""Telling a handler's reply from its cascades."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import AsyncGeneratorType, CoroutineType, GeneratorType, NoneType
from typing import Any

from ferrite.contracts.cascades import Cascade
from ferrite.contracts.envelope import Envelope, enclose
from ferrite.contracts.errors import Problem, WiringError
from ferrite.contracts.messages import Message

RETURN_FIX = (
    "return a reply, Publish(*events) or Send(*commands), or a tuple of those with the reply first."
)


@dataclass(frozen=True)
class ResultShape:
    """What one handler's results mean, worked out at build from the types."""

    #: The handler's name and location, for errors.
    where: str
    reply_due: bool = False
    #: Whether a tuple with no cascade in it is the reply itself.
    tuple_is_reply: bool = False
    #: Classes whose instances are sure to be the reply and nothing else.
    plain: frozenset[type] = frozenset({NoneType})

    def split(self, result: Any, cause: Envelope) -> tuple[Any, list[Envelope]]:
        """The reply, and an envelope for each message that is to follow."""
        cascades: Sequence[Cascade]
        if (
            type(result) is tuple
            and len(result) == 2
            and type(result[0]) in self.plain
            and isinstance(result[1], Cascade)
        ):  # By far the commonest form.
            reply, cascades = result[0], result[1:]
        else:
            reply, cascades = self._take_apart(result)
        following = []
        for cascade in cascades:
            for message in cascade.messages:
                following.append(enclose(message, cascade.options, cause))
        return reply, following

    def _take_apart(self, result: Any) -> tuple[Any, Sequence[Cascade]]:
        if isinstance(result, Cascade):
            return None, (result,)
        reply, cascades = result, []
        if type(result) is tuple:
            strays = []
            for position, item in enumerate(result):
                if isinstance(item, Cascade):
                    cascades.append(item)
                elif position and item is not None:
                    strays.append(item)
            if not cascades and self.tuple_is_reply:
                return result, ()
            if strays:
                raise self._refuse(f"a tuple with a {type(strays[0]).__name__} after its reply")
            reply = result[0] if result and not isinstance(result[0], Cascade) else None
        if type(reply) in self.plain:
            return reply, cascades
        items = reply if isinstance(reply, list | set | frozenset | tuple) else (reply,)
        if isinstance(reply, CoroutineType):
            reply.close()
            raise self._refuse("a coroutine that it did not await")
        if any(isinstance(item, Cascade) for item in items):
            raise self._refuse(f"cascades inside a {type(reply).__name__}")
        if self.reply_due:
            return reply, cascades
        for item in items:
            if isinstance(item, Message | GeneratorType | AsyncGeneratorType):
                raise self._refuse(f"a bare {type(item).__name__} where no reply is due")
        return None, cascades

    def _refuse(self, what: str) -> WiringError:
        return WiringError(Problem(f"A handler returned {what}.", self.where, RETURN_FIX))
