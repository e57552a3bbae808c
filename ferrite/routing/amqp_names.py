"""`amqp://` addresses, which the real transport and the one for tests read alike."""

import re
from collections.abc import Sequence

from ferrite.contracts.transport import Listening

# What AMQP clients accept, with room for the suffix of a dead-letter queue.
_NAME = re.compile(r"[A-Za-z0-9_.:@#,/+-]{1,120}")
_URI = re.compile(r"amqp://(exchange|queue)/(.*)")


def parse(uri: str, forms: str = "amqp://exchange/NAME or amqp://queue/NAME") -> tuple[str, str]:
    """Whether the address is an "exchange" or a "queue", and its name."""
    found = _URI.fullmatch(uri)
    if found is None:
        raise ValueError(f"write {forms}. The broker's own URL goes to AmqpTransport(url).")
    return found[1], _checked(found[2])


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"in place of {name!r}, use a name of 1 to 120 ASCII letters, digits and _.:@#,/+-."
        )
    return name


def sources(listening: Listening) -> tuple[str, Sequence[str]]:
    """A listener's queue, and the exchanges to bind it to."""
    kind, queue = parse(listening.uri, "amqp://queue/NAME")
    if kind != "queue":
        raise ValueError(
            f'listen on a queue of your own: .listen("amqp://queue/NAME", bind="{queue}").'
        )
    bind = (queue,) if listening.bind is None else listening.bind
    return queue, [_checked(name.removeprefix("amqp://exchange/")) for name in bind]


def dead_queue(queue: str) -> str:
    return f"{queue}.dead"
