"""Finding a source for each parameter, and saying why where there is none."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

from ferrite.contracts.envelope import Attempt, Correlation, Envelope, Headers
from ferrite.contracts.errors import Problem
from ferrite.dispatch.injection import (
    Argument,
    Fixed,
    FromEnvelope,
    Provider,
    Source,
    is_transactional,
)
from ferrite.wiring.annotations import alternatives, class_of, expand, produced, show
from ferrite.wiring.signatures import ABSENT, BROKEN, Parameter, Signature

Path = tuple[str, ...]


class Services:
    def __init__(self, problems: list[Problem]) -> None:
        self._problems = problems
        # A provider stays a signature until something asks for it.
        self._sources: dict[Any, Source | Signature] = {
            Envelope: FromEnvelope(lambda envelope: envelope),
            Correlation: FromEnvelope(attrgetter("correlation_id")),
            Headers: FromEnvelope(attrgetter("headers")),
            Attempt: FromEnvelope(attrgetter("attempt")),
        }
        #: Where the application registered each of its own types.
        self.origins: dict[Any, str] = {}
        self._making: list[Any] = []
        #: What to tell someone who asks for, or registers, a type that a feature supplies.
        self.advice: list[Callable[[Any], str | None]] = []

    def add_built_in(self, key: Any, source: Source) -> None:
        self._sources[key] = source

    def add(self, key: Any, source: Source | Signature, where: str) -> None:
        key = expand(key)
        if key not in self._sources:
            self._sources[key], self.origins[key] = source, where
        elif key in self.origins:
            self._report(
                f"{show(key)} is registered twice.",
                f"{self.origins[key]}\n{where}",
                "remove one, or tell them apart with typing.NewType. "
                "In a test, use .override(Type, obj).",
            )
        else:
            self._report(
                f"{show(key)} is supplied by Ferrite, so it cannot be registered.",
                where,
                self._advice(key) or "remove the registration, or give it a typing.NewType.",
            )

    def add_provider(self, signature: Signature) -> None:
        key = signature.returns
        if key is BROKEN:
            return
        generator = signature.style in ("generator", "async generator")
        if generator:
            key = produced(key)
        if key in (ABSENT, None, NoneType, Any):
            example = "AsyncIterator[Session]" if generator else "Session"
            self._report(
                "A provider's return annotation must say what it provides.",
                signature.where,
                f"annotate it, as in `-> {example}`.",
            )
        else:
            self.add(key, signature, signature.where)

    def override(self, key: Any, value: object, where: str) -> None:
        if expand(key) not in self._sources:
            self._report(
                f"There is no service or provider of {show(key)} to override.",
                where,
                "name the type that handlers ask for, or add it with .service(obj).",
            )
        self._sources[expand(key)] = Fixed(value)

    def check_unused_providers(self) -> None:
        for key in list(self._sources):
            self._source(key, ())

    def arguments(
        self, signature: Signature, parameters: Sequence[Parameter], path: Path = ()
    ) -> list[Argument]:
        """How to fill `parameters`. Problems are reported, and their parameters left out."""
        found = []
        for parameter in parameters:
            if parameter.type is BROKEN:
                continue
            step = f"  -> parameter `{parameter.name}`"
            if parameter.type is not ABSENT:
                step += f", type {show(parameter.type)}"
            here = (*path, signature.where, step)
            key = next((k for k in _keys(parameter.type) if k in self._sources), ABSENT)
            if key is not ABSENT:
                source = self._source(key, here)
            elif parameter.default is ABSENT:
                self._report_missing(parameter, here)
                continue
            elif parameter.positional_only:
                source = Fixed(parameter.default)
            else:
                continue
            found.append(Argument(parameter.name, source, parameter.positional_only))
        return found

    def _source(self, key: Any, path: Path) -> Source:
        source = self._sources[key]
        if not isinstance(source, Signature):
            return source
        if key in self._making:
            cycle = [*self._making[self._making.index(key) :], key]
            self._report(
                f"Providers form a cycle: {' -> '.join(map(show, cycle))}.",
                "\n".join(path),
                "remove one of these parameters, or move what they share to a third provider.",
            )
            return Fixed(None)
        self._making.append(key)
        arguments = self.arguments(source, source.parameters, path)
        self._making.pop()
        made = Provider(source.fn, source.style, arguments, is_transactional(arguments))
        self._sources[key] = made
        return made

    def _report_missing(self, parameter: Parameter, path: Path) -> None:
        if parameter.type is ABSENT:
            what = f"Parameter `{parameter.name}` has no annotation, so nothing can be injected."
            self._report(what, "\n".join(path), "annotate it with a type, or give it a default.")
            return
        name, wanted = show(parameter.type), class_of(parameter.type)
        fix = f"add .service({name}(...)), or a .provider(fn) that returns {name}, to the builder."
        for key in self.origins:
            if isinstance(key, type) and wanted in key.__mro__:
                fix = f"register your {show(key)} under that type: .service(obj, as_type={name})."
        what = f"{name} is needed, but no such service is registered."
        self._report(what, "\n".join(path), self._advice(parameter.type) or fix)

    def _advice(self, key: Any) -> str | None:
        return next(filter(None, (advise(key) for advise in self.advice)), None)

    def _report(self, what: str, where: str, fix: str) -> None:
        self._problems.append(Problem(what, where, fix))


def _keys(annotation: Any) -> list[Any]:
    """The keys that would satisfy an annotation, the most specific first."""
    annotation = expand(annotation)
    keys = [annotation] if _hashable(annotation) else []
    if get_origin(annotation) is Annotated:
        return keys + _keys(get_args(annotation)[0])
    if len(alternatives(annotation)) > 1:
        members = [member for member in get_args(annotation) if member is not NoneType]
        return keys + [key for member in members for key in _keys(member)]
    if get_origin(annotation) is not None and all(arg is Any for arg in get_args(annotation)):
        keys.append(get_origin(annotation))
    return keys


def _hashable(annotation: Any) -> bool:
    try:
        hash(annotation)
    except TypeError:  # Annotated[X, {...}]
        return False
    return True
