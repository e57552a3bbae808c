"""An application's contracts, derived from its annotations."""

from ferrite.catalog.asyncapi import asyncapi
from ferrite.catalog.describing import describe
from ferrite.catalog.diff import Change, diff
from ferrite.catalog.graph import Edge, Graph, Node, graph
from ferrite.catalog.model import Manifest, ManifestError
from ferrite.catalog.reading import manifest

__all__ = [
    "Change",
    "Edge",
    "Graph",
    "Manifest",
    "ManifestError",
    "Node",
    "asyncapi",
    "describe",
    "diff",
    "graph",
    "manifest",
]
