"""Laying the message graph out in rows, with messages flowing downwards."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from ferrite.catalog import Graph, Node

_CHARACTER, _PADDING, _HEIGHT, _ROW, _GAP = 7.3, 28, 40, 76, 20
Pair = tuple[str, str]


@dataclass(frozen=True)
class Box:
    node: Node
    #: Of its centre.
    x: float
    y: float
    width: float
    height: float = _HEIGHT


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    boxes: list[Box]
    #: Each SVG path, and whether it runs against the flow.
    arrows: list[tuple[str, bool]]


def draw(graph: Graph) -> list[Drawing]:
    """One drawing for each connected part, the largest first."""
    edges = [(edge.source, edge.target) for edge in graph.edges]
    part = {node.id: [node] for node in graph.nodes}
    for source, target in edges:
        if part[source] is not part[target]:
            part[source] += part[target]
            part |= dict.fromkeys((node.id for node in part[target]), part[source])
    parts = sorted({id(each): each for each in part.values()}.values(), key=len, reverse=True)
    return [_draw(nodes, [e for e in edges if part[e[0]] is nodes]) for nodes in parts]


def _rows(ids: list[str], edges: list[Pair]) -> dict[str, int]:
    """Each node's row: below all that lead to it, apart from those that close a cycle."""
    targets, fed = defaultdict(list), {target for _, target in edges}
    for source, target in edges:
        targets[source].append(target)
    seen: set[str] = set()
    finished: list[str] = []

    def visit(node: str) -> None:
        if node not in seen:
            seen.add(node)
            for target in targets[node]:
                visit(target)
            finished.append(node)

    for node in sorted(ids, key=fed.__contains__):
        visit(node)
    rank, row = {node: n for n, node in enumerate(reversed(finished))}, dict.fromkeys(ids, 0)
    for node in rank:
        for target in targets[node]:
            if rank[target] > rank[node]:
                row[target] = max(row[target], row[node] + 1)
    for node in set(ids) - fed:
        row[node] = min((row[target] for target in targets[node]), default=1) - 1
    return row


def _draw(nodes: list[Node], edges: list[Pair]) -> Drawing:
    row = _rows([node.id for node in nodes], edges)
    width = {node.id: max(len(node.label), 8) * _CHARACTER + _PADDING for node in nodes}
    # An edge keeps a place of its own in each row that it passes, so it crosses no box.
    ways = []
    for source, target in edges:
        step = 1 if row[target] > row[source] else -1
        passed = {f"{source} {target} {n}": n for n in range(row[source] + step, row[target], step)}
        row |= passed
        width |= dict.fromkeys(passed, 0)
        ways.append([source, *passed, target])
    x = _places(row, width, [pair for way in ways for pair in pairwise(way)])
    y = {node: number * _ROW + _HEIGHT / 2 + 2 for node, number in row.items()}
    return Drawing(
        max(x[node] + width[node] / 2 for node in x) + _GAP,
        max(y.values()) + _HEIGHT / 2 + 2,
        [Box(node, x[node.id], y[node.id], width[node.id]) for node in nodes],
        [("".join(_curves(way, x, y)), y[way[0]] > y[way[-1]]) for way in ways],
    )


def _places(row: dict[str, int], width: dict[str, float], links: list[Pair]) -> dict[str, float]:
    """Sweep down and up, moving each node towards its neighbours in the row before."""
    near, rows, x = defaultdict(list), defaultdict(list), dict.fromkeys(row, 0.0)
    for one, other in links:
        near[one, row[other]].append(other)
        near[other, row[one]].append(one)
    for node, number in row.items():
        rows[number].append(node)
    for step in (1, -1, 1, -1, 1):
        for number in sorted(rows)[::step]:
            members = rows[number]
            wish = {n: fmean(x[m] for m in near[n, number - step] or [n]) for n in members}
            members.sort(key=wish.__getitem__)
            edge = float("-inf")
            for node in members:
                x[node] = max(wish[node], edge + width[node] / 2)
                edge = x[node] + width[node] / 2 + _GAP
            pushed = fmean(x[node] - wish[node] for node in members)
            x |= {node: x[node] - pushed for node in members}
    left = min(x[node] - width[node] / 2 for node in x) - _GAP
    return {node: round(place - left, 1) for node, place in x.items()}


def _curves(way: list[str], x: dict[str, float], y: dict[str, float]) -> Iterator[str]:
    upwards = y[way[0]] > y[way[-1]]
    half, aside = (-_HEIGHT / 2, 14) if upwards else (_HEIGHT / 2, 0)
    for n, (one, other) in enumerate(pairwise(way)):
        x1, x2, middle = x[one] + aside, x[other] + aside, (y[one] + y[other]) / 2
        yield f"{'L' if n else 'M'}{x1},{y[one] + half}"
        yield f"C{x1},{middle} {x2},{middle} {x2},{y[other] - half}"
