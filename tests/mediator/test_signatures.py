from __future__ import annotations

import functools
import sys
import threading
from typing import TYPE_CHECKING, Annotated

import pytest
from typing_extensions import TypeAliasType

from ferrite import Ferrite, WiringError

from .kit import Ask, Do, Done, Session, wire

if TYPE_CHECKING:
    from decimal import Decimal

Question = TypeAliasType("Question", Ask)


async def function(query: Ask, session: Session) -> int:
    return query.n


def blocking(query: Ask, session: Session) -> int:
    assert threading.current_thread() is not threading.main_thread()
    return query.n


async def aliased(query: Question, session: Annotated[Session, {"a": 1}]) -> int:
    return query.n


async def extra(first: int, query: Ask, session: Session, last: int) -> int:
    return query.n + first - last


class Handlers:
    async def __call__(self, query: Ask, session: Session) -> int:
        return query.n

    async def method(self, query: Ask, session: Session) -> int:
        return query.n

    @classmethod
    async def of_class(cls, query: Ask, session: Session) -> int:
        return query.n


@functools.wraps(function)
def plainly_wrapped(*args, **kwargs):
    return function(*args, **kwargs)


@functools.wraps(function)
async def wrapped(*args, **kwargs):
    return await function(*args, **kwargs)


def returns_a_coroutine(query: Ask, session: Session):
    return function(query, session)


def provide() -> Session:
    return Session()


@pytest.mark.parametrize("provided", [False, True])
@pytest.mark.parametrize(
    "handler",
    [
        function,
        blocking,
        aliased,
        Handlers(),
        Handlers().method,
        Handlers.of_class,
        functools.partial(extra, 5, last=5),
        plainly_wrapped,
        wrapped,
        returns_a_coroutine,
    ],
)
async def test_any_callable_is_a_handler(handler, provided):
    builder = wire(handler).provider(provide) if provided else wire(handler).service(Session())
    bus = builder.build().bus
    assert [await bus.invoke(Ask(n)) for n in (1, 2)] == [1, 2]


def test_a_name_for_type_checkers_only_is_refused_by_parameter():
    async def do(command: Do, price: Decimal) -> None: ...

    with pytest.raises(WiringError, match=r"parameter `price` cannot be resolved.*Decimal"):
        wire(do).build()


async def test_a_coroutine_that_the_handler_did_not_await_is_an_error():
    async def ask(query: Ask):
        return function(query, Session())

    with pytest.raises(WiringError, match="did not await"):
        await wire(ask).build().bus.invoke(Ask())


async def test_handlers_from_takes_the_public_handlers_of_a_package(tmp_path, monkeypatch):
    package = tmp_path / "discovered_shop"
    package.mkdir()
    (package / "__init__.py").write_text("from .mail import notify\n")
    (package / "__main__.py").write_text("raise SystemExit\n")
    (package / "mail.py").write_text(
        f"from {Done.__module__} import Done\n"
        "heard = []\n"
        "async def notify(event: Done): heard.append('notify')\n"
        "async def _private(event: Done): heard.append('private')\n"
        "def helper(text: str): heard.append('helper')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    async with Ferrite.builder().handlers_from("discovered_shop").build() as host:
        await host.bus.publish(Done())
    assert sys.modules["discovered_shop.mail"].heard == ["notify"]
