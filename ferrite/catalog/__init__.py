"""An application's contracts, derived from its annotations."""

from ferrite.catalog.graph import Edge, Graph, Node, graph
from ferrite.catalog.model import Manifest, ManifestError
from ferrite.catalog.reading import manifest

__all__ = ["Edge", "Graph", "Manifest", "ManifestError", "Node", "graph", "manifest"]
