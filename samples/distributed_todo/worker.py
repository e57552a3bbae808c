"""Keeps a search index from the API's events, and answers its searches."""

from functools import partial

import asyncpg

from ferrite import Ferrite
from ferrite_amqp import AmqpTransport
from ferrite_postgres import PostgresMessageStore

from . import tables
from .messages import Search, TodoAdded, TodoCompleted
from .settings import BROKER_URL, DATABASE_URL

WORDS = "todo_words (word text, todo_id bigint)"


async def index(event: TodoAdded, db: asyncpg.Connection) -> None:
    # Not safe to repeat, and it need not be: it commits with the delivery's completion.
    words = list(set(event.title.lower().split()))
    await db.execute("INSERT INTO todo_words SELECT unnest($1::text[]), $2", words, event.id)


async def forget(event: TodoCompleted, db: asyncpg.Connection) -> None:
    await db.execute("DELETE FROM todo_words WHERE todo_id = $1", event.id)


async def search(query: Search, db: asyncpg.Connection) -> list[int]:
    sql = "SELECT todo_id FROM todo_words WHERE word = $1 ORDER BY todo_id"
    return [row["todo_id"] for row in await db.fetch(sql, query.word.lower())]


host = (
    Ferrite.builder()
    .lifespan(partial(tables.create, WORDS))
    .handler(index)
    .handler(forget)
    .handler(search)
    .message_store(PostgresMessageStore(DATABASE_URL, schema="todo_worker"))
    .transport(AmqpTransport(BROKER_URL))
    .listen("amqp://queue/todo-index", bind="todo-events")
    # A queue of their own, so that searches do not wait behind a backlog of events.
    .listen("amqp://queue/todo-search", bind=())
    .build()
)
