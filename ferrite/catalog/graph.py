"""Who sends what to whom, in one application or across several."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ferrite.catalog.model import HandlerKind, Manifest, ManifestError, MessageKind

NodeKind = MessageKind | HandlerKind | Literal["sender", "schedule", "address"]

_MESSAGES = ("command", "query", "stream", "event")
_SHAPES = {"address": "[()]", "sender": "[//]", "schedule": "[//]", "event": "([])"}
_SHAPES |= dict.fromkeys(("command", "query", "stream"), "{{}}")
_SHAPES |= {"handler": "[]", "saga": "[[]]", "workflow": "[[]]"}


@dataclass(frozen=True)
class Node:
    #: Letters and digits only, unique in its graph.
    id: str
    label: str
    kind: NodeKind
    #: None for an address, which lies between applications.
    application: str | None

    @property
    def is_message(self) -> bool:
        return self.kind in _MESSAGES


@dataclass(frozen=True)
class Edge:
    """The way that a message goes, between two node ids. It may be part of a cycle."""

    source: str
    target: str
    #: The address that it passes between two applications.
    label: str = ""


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]

    def to_text(self) -> str:
        """Each message, with where it comes from and where it goes."""
        nodes = {node.id: node for node in self.nodes}
        ways: dict[str, list[str]] = defaultdict(list)
        for word, turn in ("from", -1), ("to  ", 1):
            for edge in self.edges:
                here, there = (nodes[edge.source], nodes[edge.target])[::turn]
                name = there.application if there.is_message else there.label
                name = f"{name} via {edge.label}" if edge.label else name
                kind = f" ({there.kind})" * (there.kind in ("saga", "workflow", "schedule"))
                ways[here.id].append(f"    {word} {name}{kind}")
        lines = []
        for application, members in self._by_application().items():
            lines += [application] if application is not None else []
            for node in members:
                if node.is_message:
                    lines += [f"  {node.label} ({node.kind})", *ways[node.id]]
        return "".join(f"{line}\n" for line in lines)

    def to_mermaid(self) -> str:
        lines = ["flowchart LR"]
        for number, (application, members) in enumerate(self._by_application().items()):
            drawn = []
            for node in members:
                shape = _SHAPES[node.kind]
                half = len(shape) // 2
                drawn.append(f"  {node.id}{shape[:half]}{_quoted(node.label)}{shape[half:]}")
            if application is not None:
                inside = (f"  {line}" for line in drawn)
                drawn = [f"  subgraph app{number}[{_quoted(application)}]", *inside, "  end"]
            lines += drawn
        for edge in self.edges:
            arrow = f"-.->|{_quoted(edge.label)}|" if edge.label else "-->"
            lines.append(f"  {edge.source} {arrow} {edge.target}")
        return "".join(f"{line}\n" for line in lines)

    def _by_application(self) -> dict[str | None, list[Node]]:
        groups = defaultdict(list)
        for node in self.nodes:
            groups[node.application].append(node)
        return groups


def graph(*manifests: Manifest) -> Graph:
    """One picture. Applications are joined where one's route reaches another's listener."""
    for name, count in Counter(each.application for each in manifests).items():
        if count > 1:
            raise ManifestError(
                f"{count} manifests are of an application called {name!r}. "
                "Give each its own name, with `ferrite manifest --name`."
            )
    drawing = _Drawing()
    for each in manifests:
        drawing.add_application(each)
    drawing.add_crossings(manifests)
    return Graph(tuple(drawing.nodes), tuple(dict.fromkeys(drawing.edges)))


class _Drawing:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self._messages: dict[tuple[str, str], str] = {}
        self._addresses: dict[str, str] = {}

    def add_application(self, manifest: Manifest) -> None:
        app, messages = manifest.application, self._messages
        for message in manifest.messages:
            messages[app, message.name] = self._node(message.name, message.kind, app)
        for handler in manifest.handlers:
            node = self._node(handler.name, handler.kind, app)
            self.edges += [Edge(messages[app, name], node) for name in handler.takes]
            self.edges += [Edge(node, messages[app, name]) for name in handler.emits]
        for sender in manifest.senders:
            node = self._node(sender.name, sender.kind, app)
            self.edges += [Edge(node, messages[app, name]) for name in sender.emits]

    def add_crossings(self, manifests: Sequence[Manifest]) -> None:
        """A route or listener whose other end is not in the picture ends at its address."""
        fed = set()
        for manifest in manifests:
            for message in manifest.messages:
                source = self._messages[manifest.application, message.name]
                for uri in message.routes:
                    ends = [
                        (self._messages[app, name], listener)
                        for app, name, listener in _receivers(manifests, uri, message.name)
                        if app != manifest.application
                    ]
                    fed.update(ends)
                    crossing = [Edge(source, target, uri) for target, _ in ends]
                    self.edges += crossing or [Edge(source, self._address(uri))]
        for manifest in manifests:
            # A listener would take the application's own messages too, which is not worth drawing.
            for message in (each for each in manifest.messages if not manifest.sends(each)):
                target = self._messages[manifest.application, message.name]
                for uri in manifest.listeners_of(message.name):
                    if (target, uri) not in fed:
                        self.edges.append(Edge(self._address(uri), target))

    def _node(self, label: str, kind: NodeKind, application: str | None) -> str:
        self.nodes.append(Node(f"n{len(self.nodes)}", label, kind, application))
        return self.nodes[-1].id

    def _address(self, uri: str) -> str:
        if uri not in self._addresses:
            self._addresses[uri] = self._node(uri, "address", None)
        return self._addresses[uri]


def _receivers(
    manifests: Sequence[Manifest], uri: str, wire_name: str
) -> Iterator[tuple[str, str, str]]:
    """Each application that hears this, with its own name for the message and its listener."""
    for manifest in manifests:
        message = manifest.message(wire_name)
        for listener in manifest.listeners:
            if (
                message
                and message.name in listener.takes
                and uri in (listener.uri, *listener.bound_to)
            ):
                yield manifest.application, message.name, listener.uri


def _quoted(text: str) -> str:
    """A Mermaid label, in which markup and quotes are spelled as entities."""
    spelled = (c if c.isalnum() or c in " ._-/:" else f"#{ord(c)};" for c in text)
    return f'"{"".join(spelled)}"'
