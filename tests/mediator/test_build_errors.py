import re
from collections.abc import AsyncIterator

import pytest

from ferrite import Event, Ferrite, Publish, Retry, Send, WiringError

from .kit import Ask, Count, Do, Done, Inner, Session, wire


class Repository:
    def __init__(self, session: Session) -> None: ...


class Old(Event, name="same.v1"): ...


class New(Event, name="new.v1", aliases=["same.v1"]): ...


async def do(command: Do) -> None: ...
async def do_again(command: Do) -> None: ...
async def needs(command: Inner, repository: Repository) -> None: ...
async def takes_text(text: str) -> None: ...
async def takes_nothing() -> None: ...
async def untyped(event: Done, thing) -> None: ...
async def unresolved(event: Done, thing: "Nowhere") -> None: ...  # noqa: F821
async def wrong_reply(query: Ask) -> str: ...
async def no_reply(query: Ask) -> Publish[Done]: ...
async def bare_event(command: Do) -> Done: ...
async def event_reply(event: Done) -> int: ...
async def listed(command: Do) -> list[Publish[Done]]: ...
async def sends(event: Done) -> Send[Inner]: ...
async def both(event: Old | New) -> None: ...
async def not_a_stream(query: Count) -> int: ...
def blocking(command: Do) -> None: ...
def circular(repository: Repository) -> Session: ...
def says_nothing(): ...


async def generator(command: Do) -> AsyncIterator[None]:
    yield


CASES = {
    "Do has 2 handlers": (wire(do, do_again), "keep one"),
    "Do is required, but has no handler": (wire().require(Do), "add .handler(fn)"),
    "Inner is required": (wire(sends), "annotated Inner"),
    "Repository is needed": (wire(needs), "add .service(Repository(...))"),
    "form a cycle": (wire().provider(Repository).provider(circular), "remove one"),
    "`text` is annotated str": (wire(takes_text), "subclass of Command"),
    "no positional parameter": (wire(takes_nothing), "subclass of Command"),
    "`thing` has no annotation": (wire(untyped), "give it a default"),
    "parameter `thing` cannot be resolved": (wire(unresolved), "TYPE_CHECKING"),
    "str contradicts Ask, whose reply is int": (wire(wrong_reply), "change the return"),
    "Publish[Done] contradicts Ask": (wire(no_reply), "change the return"),
    "Done contradicts Do": (wire(bare_event), "return Publish(...)"),
    "int contradicts Done": (wire(event_reply), "nobody waits"),
    "cannot return list[Publish[Done]]": (wire(listed), "a tuple of those"),
    "duplicate wire name, 'same.v1'": (wire(both), "of its own"),
    "unknown queue, 'mails'": (wire(do, queue="mails").queue("mail"), "use 'mail'"),
    "must be an async generator": (wire(not_a_stream), "`yield`"),
    "would never run": (wire(generator), "StreamQuery"),
    "can have a timeout": (wire(blocking, timeout=1), "remove timeout="),
    "Session is registered twice": (wire().service(Session()).service(Session()), "NewType"),
    "must say what it provides": (wire().provider(says_nothing), "-> Session"),
    "Session to override": (wire().override(Session, None), ".service(obj)"),
    "Middleware must be": (wire().middleware(do), "call_next: Next"),
    "there is no message store": (wire().queue("mail", durable=True), ".message_store"),
}


def problems(builder):
    with pytest.raises(WiringError) as caught:
        builder.build()
    return caught.value.problems


@pytest.mark.parametrize("what", CASES)
def test_a_mistake_is_reported_with_its_place_and_fix(what):
    builder, fix = CASES[what]
    [problem] = problems(builder)
    assert what in problem.what
    assert re.search(r"test_build_errors\.py:\d+", problem.where)
    assert fix in problem.fix


def test_a_missing_service_shows_the_path_to_it():
    [problem] = problems(wire(needs).provider(Repository))
    assert re.sub(r" \(.*\)", "", problem.where).splitlines() == [
        "needs",
        "  -> parameter `repository`, type Repository",
        "Repository",
        "  -> parameter `session`, type Session",
    ]
    assert f".py:{needs.__code__.co_firstlineno})" in problem.where


def test_all_mistakes_come_in_one_error():
    builder = wire(do, do_again, needs, takes_text, unresolved, wrong_reply, both).require(Count)
    with pytest.raises(WiringError, match=r"^7 wiring problems") as caught:
        builder.build()
    assert str(caught.value).count("\nFix: ") == 7


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda builder: builder.handler(Session), "Pass an instance"),
        (lambda builder: builder.handler(None), "Pass the function, uncalled"),
        (lambda builder: builder.handler(do, timeout=0), "above zero"),
        (lambda builder: builder.handler(do, retry=3), "must be a Retry"),
        (lambda builder: builder.service(Session), r"\.service\(Session\(\.\.\.\)\)"),
        (lambda builder: builder.require(Do()), "takes message classes"),
        (lambda builder: builder.queue("mail", concurrency=0), "1 or more"),
        (lambda builder: builder.retry(Retry(attempts=0)), "counts the first one"),
        (lambda builder: builder.retry(Retry(on=Session)), "exception class"),
    ],
)
def test_a_bad_argument_is_refused_at_once(call, text):
    with pytest.raises((TypeError, ValueError), match=text):
        call(Ferrite.builder())
