"""Wiring sagas, and checking that each of their messages can find one."""

from collections.abc import Sequence
from dataclasses import is_dataclass, replace
from types import NoneType
from typing import Any, get_args, get_type_hints
from uuid import UUID

from pydantic import BaseModel

from ferrite.contracts.messages import StreamQuery
from ferrite.contracts.store import Claim
from ferrite.contracts.writes import Settlement
from ferrite.dispatch.chain import Endpoint, Handler, Middleware
from ferrite.dispatch.injection import Argument, FromEnvelope, Provider
from ferrite.dispatch.outcomes import Dead, Outcome, Retrying, after_failure
from ferrite.durability.jobs import Consumer
from ferrite.durability.runtime import Durability
from ferrite.features.sagas.running import WAIT_FOR_START, SagaRunner
from ferrite.features.sagas.saga import Definition, Saga, SagaNotStartedError
from ferrite.features.sagas.turns import Turns
from ferrite.wiring.annotations import class_of, has_field, may_fit, show
from ferrite.wiring.assembly import ADD_A_STORE, Assembly


class SagaWiring:
    """Made before `Assembly.wire`, and checked after it."""

    def __init__(self, assembly: Assembly, durability: Durability | None) -> None:
        self._assembly = assembly
        self._sources: dict[Definition, FromEnvelope] = {}
        self._runners: dict[Definition, SagaRunner] = {}
        assembly.services.advice.append(_advice)
        turns = Turns()
        for definition in self._distinct(assembly.spec.sagas):
            if durability is None:
                what = f"Saga {definition.name!r} needs a message store, which holds its state."
                assembly.report(what, definition.where, ADD_A_STORE)
                self._offer(definition, FromEnvelope(lambda envelope: None))
            else:
                self._check_state(definition, durability)
                self._add(SagaRunner(definition, durability.outbox, turns))
        if durability is not None and self._runners:
            durability.handlers.adapters.append(self._patient)

    def _distinct(self, definitions: Sequence[Definition]) -> list[Definition]:
        kept: list[Definition] = []
        for each in definitions:
            for other in kept:
                if each.name == other.name or each.state_type is other.state_type:
                    self._assembly.report(
                        f"Sagas {other.name!r} and {each.name!r} share a name or a state class.",
                        f"{other.where}\n{each.where}",
                        "give each saga a name and a class of its own.",
                    )
            kept.append(each)
        return kept

    def _offer(self, definition: Definition, source: FromEnvelope) -> None:
        self._sources[definition] = source
        self._assembly.services.add_built_in(Saga[definition.state_type], source)  # type: ignore[name-defined]

    def _add(self, runner: SagaRunner) -> None:
        definition, assembly = runner.definition, self._assembly
        self._runners[definition] = runner
        self._offer(definition, FromEnvelope(runner.saga_of))

        def applies(kind: type, handler: Handler) -> bool:
            return self._asks(handler.arguments, definition)

        name = f"saga {definition.name}"
        assembly.outer_middleware.append(Middleware(runner.in_turn, name, "call_next", (), applies))
        assembly.inner_middleware.append(Middleware(runner.run, name, "call_next", (), applies))

    def _asks(self, arguments: Sequence[Argument], definition: Definition) -> bool:
        return any(each.source is self._sources[definition] for each in arguments)

    def _patient(self, endpoint: Endpoint, consumer: Consumer) -> Consumer:
        """Give early messages longer. The rule is not the handler's, or `invoke` would wait too."""
        if not any(self._asks(endpoint.handler.arguments, each) for each in self._runners):
            return consumer
        inner, rules = consumer.attempt, (*endpoint.handler.retry, WAIT_FOR_START)

        async def attempt(claim: Claim, completion: Settlement) -> Outcome:
            done = await inner(claim, completion)
            if isinstance(done, Retrying | Dead) and isinstance(done.error, SagaNotStartedError):
                return after_failure(rules, done.error, claim.failures + 1)
            return done

        return replace(consumer, attempt=attempt)

    def check(self) -> None:
        assembly = self._assembly
        for definition in self._sources:
            handlers = [each for each in assembly.specs if self._asks(each.arguments, definition)]
            for handler in handlers:
                for kind in handler.takes:
                    self._check_message(definition, kind, handler.where)
            self._check_starters(definition, handlers)
            self._check_others(definition)
            for endpoint in self._endpoints():
                if definition in self._runners and self._asks(
                    endpoint.handler.arguments, definition
                ):
                    self._runners[definition].notice(endpoint)

    def _endpoints(self) -> list[Endpoint]:
        return [each for found in self._assembly.registry.values() for each in found]

    def _check_state(self, definition: Definition, durability: Durability) -> None:
        kind, packer = definition.state_type, durability.packer
        try:
            if not (is_dataclass(kind) or issubclass(kind, BaseModel)):
                raise TypeError("it is neither a dataclass nor a pydantic model")
            packer.encode(kind(), kind, packer.json)
        except Exception as error:
            self._assembly.report(
                f"{show(kind)}() cannot be a new saga's state: {' '.join(str(error).split())}",
                definition.where,
                "make it a dataclass or pydantic model, and give every field a default and a "
                "type that pydantic knows.",
            )

    def _check_message(self, definition: Definition, kind: type, where: str) -> None:
        key, name, report = definition.key, show(kind), self._assembly.report
        if issubclass(kind, StreamQuery):
            what = f"{name} is a StreamQuery, whose handler runs too late to save a saga."
            report(what, where, "make it a Query.")
        if not isinstance(key, str):
            return
        fix = f"give {name} such a str, int or UUID field, or pass key= a function of the message."
        if not has_field(kind, key):
            report(f"{name} lacks {key!r}, the key of saga {definition.name!r}.", where, fix)
        elif not may_fit(found := _annotation(kind, key), str | int | UUID | NoneType):
            what = f"{name}.{key}, the key of saga {definition.name!r}, is a {show(found)}."
            report(what, where, fix)

    def _check_starters(self, definition: Definition, handlers: Sequence[Handler]) -> None:
        taken = tuple(kind for handler in handlers for kind in handler.takes)
        starters = definition.started_by
        if taken and not (
            any(issubclass(each, starters) for each in taken)
            or any(issubclass(each, taken) for each in starters)
        ):
            self._assembly.report(
                f"Nothing starts saga {definition.name!r}: none of its handlers takes a message "
                "in started_by=.",
                definition.where,
                f"add a Saga[{show(definition.state_type)}] parameter to the handler of one.",
            )

    def _check_others(self, definition: Definition) -> None:
        """A provider is shared with nested calls, and middleware runs before the saga is read."""

        def through_provider(arguments: Sequence[Argument]) -> bool:
            made = [
                each.source.arguments for each in arguments if isinstance(each.source, Provider)
            ]
            return any(self._asks(each, definition) or through_provider(each) for each in made)

        for endpoint in self._endpoints():
            around = [argument for each in endpoint.middleware for argument in each.arguments]
            if self._asks(around, definition) or through_provider(
                [*around, *endpoint.handler.arguments]
            ):
                self._assembly.report(
                    f"A provider or middleware asks for Saga[{show(definition.state_type)}], "
                    "which only a handler may.",
                    endpoint.handler.where,
                    "move the parameter to the handler, and pass the saga on from there.",
                )


def _annotation(kind: type, name: str) -> Any:
    try:
        return get_type_hints(kind).get(name, Any)
    except NameError:
        return Any


def _advice(key: Any) -> str | None:
    if class_of(key) is not Saga:
        return None
    state = "".join(map(show, get_args(key))) or "State"
    return f"declare it with .saga({state}, name=, key=, started_by=), and ask for Saga[{state}]."
