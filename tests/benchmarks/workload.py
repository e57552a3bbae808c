"""What a module in `workloads/` declares."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from . import workloads

RATE = "/s"  # The one unit of which more is better.


@dataclass
class Trial:
    """What one run of one contender is given."""

    size: int
    name: str  # Unique, for queues and exchanges.
    directory: str
    database_url: str | None = None
    broker_url: str | None = None
    notes: dict[str, float] = field(default_factory=dict)  # Further figures to show, by unit.


@dataclass
class Contender:
    name: str
    measure: Callable
    peer: bool = False
    target: float | None = None
    limit: float | None = None


@dataclass
class Workload:
    """Each contender is `async def measure(trial, **options)`, which returns one figure in `unit`
    and raises unless the work was really done.
    """

    name: str
    description: str
    unit: str
    size: int
    quick_size: int
    rounds: int = 5
    postgres: bool = False
    rabbitmq: bool = False
    contenders: list[Contender] = field(default_factory=list)

    def peer(self, name, measure, **options):
        """Add a row to compare with: ratios are taken to the best of these."""
        self.contenders.append(Contender(name, partial(measure, **options), peer=True))

    def row(self, name, measure, *, target=None, limit=None, **options):
        """Add any other row, with the least ratio (`target`) or largest figure (`limit`) due."""
        measure = partial(measure, **options)
        self.contenders.append(Contender(name, measure, target=target, limit=limit))


def discover():
    """The workloads of each module in `workloads/`, by the module's name."""
    found = {}
    for info in pkgutil.iter_modules(workloads.__path__):
        module = importlib.import_module(f"{workloads.__name__}.{info.name}")
        found[info.name] = [each for each in vars(module).values() if isinstance(each, Workload)]
    return found
