"""Questions about type annotations."""

import collections.abc
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Never, NoReturn, TypeVar, Union, get_args, get_origin

from typing_extensions import is_protocol, is_typeddict


def expand(annotation: Any) -> Any:
    """Follow `type X = ...` aliases, which typing leaves in place."""
    while True:
        origin = get_origin(annotation)
        if type(annotation).__name__ == "TypeAliasType":
            annotation = annotation.__value__
        elif type(origin).__name__ == "TypeAliasType":
            annotation = origin.__value__[get_args(annotation)]
        else:
            return NoneType if annotation is None else annotation


def bare(annotation: Any) -> Any:
    """The annotation without aliases and `Annotated` around it."""
    annotation = expand(annotation)
    return bare(get_args(annotation)[0]) if get_origin(annotation) is Annotated else annotation


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union; anything else alone."""
    annotation = bare(annotation)
    if get_origin(annotation) in (Union, UnionType):
        return [each for member in get_args(annotation) for each in alternatives(member)]
    return [annotation]


def class_of(annotation: Any) -> type | None:
    """The class that its values are instances of, or None where that is not known."""
    annotation = bare(annotation)
    if hasattr(annotation, "__supertype__"):
        return class_of(annotation.__supertype__)
    if isinstance(annotation, TypeVar):
        return class_of(annotation.__bound__ or Any)
    found = get_origin(annotation) or annotation
    if found is Any or found is UnionType or not isinstance(found, type):
        return None
    return dict if is_typeddict(found) else found


def is_a(annotation: Any, base: Any) -> bool:
    found = class_of(annotation)
    return found is not None and issubclass(found, base)


def has_field(kind: type, name: str) -> bool:
    """Whether its instances have the attribute, declared with or without a default."""
    declared = (getattr(base, "__annotations__", ()) for base in kind.__mro__)
    return hasattr(kind, name) or any(name in each for each in declared)


def may_fit(given: Any, wanted: Any) -> bool:
    """False only where a value of type `given` can surely be something that is not `wanted`."""
    return all(
        any(_may_fit(each, option) for option in alternatives(wanted))
        for each in alternatives(given)
    )


def _may_fit(given: Any, wanted: Any) -> bool:
    if given in (Never, NoReturn):
        return True
    if get_origin(given) is Literal:
        return all(_may_fit(type(value), wanted) for value in get_args(given))
    given_class, wanted_class = class_of(given), class_of(wanted)
    if given_class is None or wanted_class is None or is_protocol(wanted_class):
        return True
    if wanted_class is float and issubclass(given_class, int):
        return True
    if not issubclass(given_class, wanted_class):
        return False
    given_args, wanted_args = get_args(given), get_args(wanted)
    comparable = given_class is wanted_class or given_class in (list, set, frozenset, dict)
    if not comparable or len(given_args) != len(wanted_args) or ... in (*given_args, *wanted_args):
        return True
    return all(map(may_fit, given_args, wanted_args))


def listed(annotation: Any) -> Any:
    """The `T` of a list or sequence of `T`; None for anything else."""
    args = get_args(bare(annotation))
    return args[0] if args and class_of(annotation) in (list, collections.abc.Sequence) else None


def produced(annotation: Any) -> Any:
    """The `T` of an iterator, generator or context manager of `T`; None for anything else."""
    found, args = class_of(annotation), get_args(bare(annotation))
    if found is None or found.__module__ not in ("collections.abc", "contextlib"):
        return None
    if any(hasattr(found, name) for name in ("__iter__", "__aiter__", "__enter__", "__aenter__")):
        return expand(args[0]) if args else Any
    return None


def awaited(annotation: Any) -> Any:
    """The `T` of an awaitable of `T`; None for anything else."""
    if class_of(annotation) in (collections.abc.Awaitable, collections.abc.Coroutine):
        return (Any, *get_args(bare(annotation)))[-1] or NoneType
    return None


def show(annotation: Any) -> str:
    """The annotation as its author would write it."""
    members = alternatives(annotation)
    if len(members) > 1:
        return " | ".join(map(show, members))
    annotation = members[0]
    if annotation is NoneType or annotation is ...:
        return "..." if annotation is ... else "None"
    name = getattr(get_origin(annotation) or annotation, "__name__", None) or repr(annotation)
    args = get_args(annotation)
    return f"{name}[{', '.join(map(show, args))}]" if args else name
