"""A durable web API with no infrastructure. Run it with `uvicorn samples.todo_web_api:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiosqlite
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from ferrite import Command, Event, Ferrite, Publish
from ferrite.sqlite import SqliteMessageStore


@dataclass(frozen=True)
class AddTodo(Command[int]):
    title: str


@dataclass(frozen=True)
class TodoAdded(Event, name="todo.added.v1"):  # A stored message needs a wire name.
    id: int
    title: str


class BlankTitleError(Exception): ...


async def add_todo(command: AddTodo, db: aiosqlite.Connection) -> tuple[int, Publish[TodoAdded]]:
    if not command.title.strip():
        raise BlankTitleError("A todo needs a title.")
    sql = "INSERT INTO todos (title) VALUES (?) RETURNING id"
    [(id,)] = await db.execute_fetchall(sql, [command.title])
    return id, Publish(TodoAdded(id, command.title))  # The row and the event commit together.


async def log_activity(event: TodoAdded, db: aiosqlite.Connection) -> None:
    await db.execute("INSERT INTO activity VALUES (?)", [f"added {event.title}"])  # Exactly once.


store = SqliteMessageStore("todos.db")
host = Ferrite.builder().message_store(store).handler(add_todo).handler(log_activity).build()


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with aiosqlite.connect(store.path) as db:
        await db.execute("CREATE TABLE IF NOT EXISTS todos (id INTEGER PRIMARY KEY, title TEXT)")
        await db.execute("CREATE TABLE IF NOT EXISTS activity (line TEXT)")
    async with host:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/todos", status_code=201)
async def post_todo(command: AddTodo) -> int:
    return await host.bus.invoke(command)


@app.get("/activity")
async def get_activity() -> list[str]:
    async with aiosqlite.connect(store.path) as db:
        return [line for (line,) in await db.execute_fetchall("SELECT line FROM activity")]


@app.exception_handler(BlankTitleError)
async def refuse(request: Request, error: BlankTitleError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=400)
