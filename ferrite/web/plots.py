"""A series of numbers as the paths of an SVG plot, 100 units wide and high."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Plot:
    line: str
    area: str
    #: The value at the top edge.
    top: int


def plot(values: Sequence[int | None], top: int | None = None) -> Plot:
    """A None leaves a gap."""
    top = top or _round_up(max((value or 0 for value in values), default=0))
    step, line, area = 100 / max(len(values) - 1, 1), "", ""
    for missing, run in groupby(enumerate(values), lambda point: point[1] is None):
        if not missing:
            points = [(n * step, 100 - (value or 0) * 100 / top) for n, value in run]
            points.insert(0, (max(0, points[0][0] - step / 2), points[0][1]))  # So one point shows.
            path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
            line += f"M{path}"
            area += f"M{points[0][0]:.1f},100 {path} {points[-1][0]:.1f},100Z"
    return Plot(line, area, top)


def _round_up(value: int) -> int:
    unit: int = 10 ** (len(str(value)) - 1)
    return max(1, -(-value // unit)) * unit
