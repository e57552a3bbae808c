"""Owns the todos. Each change commits together with the event that tells of it."""

from dataclasses import dataclass
from functools import partial

import asyncpg
from fastapi import FastAPI, HTTPException

from ferrite import Command, Ferrite, Publish, RemoteTimeoutError
from ferrite_amqp import AmqpTransport
from ferrite_postgres import PostgresMessageStore

from . import tables
from .messages import Search, TodoAdded, TodoCompleted
from .settings import BROKER_URL, DATABASE_URL

TODOS = "todos (id bigserial PRIMARY KEY, title text NOT NULL, done boolean NOT NULL DEFAULT false)"


@dataclass(frozen=True)
class AddTodo(Command[int]):
    title: str


@dataclass(frozen=True)
class CompleteTodo(Command[bool]):
    id: int


async def add_todo(command: AddTodo, db: asyncpg.Connection) -> tuple[int, Publish[TodoAdded]]:
    id = await db.fetchval("INSERT INTO todos (title) VALUES ($1) RETURNING id", command.title)
    # With one key for each todo, its completion never reaches the worker first.
    return id, Publish(TodoAdded(id, command.title), key=id)


async def complete_todo(
    command: CompleteTodo, db: asyncpg.Connection
) -> tuple[bool, Publish[TodoCompleted] | None]:
    if await db.execute("UPDATE todos SET done = true WHERE id = $1", command.id) == "UPDATE 0":
        return False, None
    return True, Publish(TodoCompleted(command.id), key=command.id)


host = (
    Ferrite.builder()
    .lifespan(partial(tables.create, TODOS))
    .handler(add_todo)
    .handler(complete_todo)
    .message_store(PostgresMessageStore(DATABASE_URL, schema="todo_api"))
    .transport(AmqpTransport(BROKER_URL))
    .publish(TodoAdded, TodoCompleted)
    .durably_to("amqp://exchange/todo-events")
    .publish(Search)
    .to("amqp://queue/todo-search", timeout=2)
    .build()
)
app = FastAPI(lifespan=host.lifespan)


@app.post("/todos", status_code=201)
async def post_todo(command: AddTodo) -> int:
    return await host.bus.invoke(command)


@app.post("/todos/{id}/done", status_code=204)
async def post_done(id: int) -> None:
    if not await host.bus.invoke(CompleteTodo(id)):
        raise HTTPException(404, "No todo has that id.")


@app.get("/search")
async def get_search(word: str) -> list[int]:
    try:
        return await host.bus.invoke(Search(word))
    except RemoteTimeoutError:
        raise HTTPException(503, "Search is not available just now.") from None
