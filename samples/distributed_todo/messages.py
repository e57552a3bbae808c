"""All that the two applications share."""

from dataclasses import dataclass

from ferrite import Event, Query


@dataclass(frozen=True)
class TodoAdded(Event, name="todo.added.v1"):
    id: int
    title: str


@dataclass(frozen=True)
class TodoCompleted(Event, name="todo.completed.v1"):
    id: int


@dataclass(frozen=True)
class Search(Query[list[int]], name="todo.search.v1"):
    """The ids of the open todos whose titles have this word."""

    word: str
