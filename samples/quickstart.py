"""A command with a reply, a refusal, and an event with two subscribers."""

import asyncio
from dataclasses import dataclass

from ferrite import Command, Event, Ferrite, Publish


@dataclass(frozen=True)
class AddTodo(Command[int]):
    title: str


@dataclass(frozen=True)
class TodoAdded(Event):
    id: int
    title: str


class BlankTitleError(Exception):
    pass


class TodoList:
    def __init__(self) -> None:
        self.titles: list[str] = []

    def add(self, title: str) -> int:
        self.titles.append(title)
        return len(self.titles)


async def add_todo(command: AddTodo, todos: TodoList) -> tuple[int, Publish[TodoAdded]]:
    if not command.title.strip():
        raise BlankTitleError("a todo needs a title")
    todo_id = todos.add(command.title)
    return todo_id, Publish(TodoAdded(todo_id, command.title))


async def index(event: TodoAdded) -> None:
    print(f"indexed: {event.title}")


async def notify(event: TodoAdded) -> None:
    print(f"notified: todo {event.id}")


async def main() -> None:
    builder = Ferrite.builder().service(TodoList())
    async with builder.handler(add_todo).handler(index).handler(notify).build() as host:
        todo_id = await host.bus.invoke(AddTodo("buy milk"))
        print(f"added: todo {todo_id}")
        try:
            await host.bus.invoke(AddTodo("  "))
        except BlankTitleError as error:
            print(f"refused: {error}")
        await host.bus.wait_until_settled()


if __name__ == "__main__":
    asyncio.run(main())
