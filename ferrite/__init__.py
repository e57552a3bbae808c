"""Ferrite: a typed mediator and message bus. Its names are listed in `_public.py`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ferrite._public import *  # noqa: F403
else:
    # On first use, since `ferrite --help` imports this package and needs none of it.

    def __getattr__(name: str) -> object:
        public = import_module("ferrite._public")
        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module 'ferrite' has no attribute {name!r}")
        value = globals()[name] = getattr(public, name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
