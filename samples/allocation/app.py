"""All the wiring. `ferrite run samples.allocation.app:host` is the worker."""

import logging
import os
from collections.abc import AsyncIterator

from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm.exc import StaleDataError
from tenacity import wait_random_exponential

from ferrite import Ferrite, Retry
from ferrite_amqp import AmqpTransport
from ferrite_postgres import PostgresMessageStore

from . import handlers, views
from .messages import Allocated, ChangeBatchQuantity
from .model import Base
from .storage import unit_of_work

DATABASE_URL = os.environ["DATABASE_URL"]
BROKER_URL = os.environ["BROKER_URL"]


class LogNotifier:
    async def tell_buyers(self, text: str) -> None:
        logging.getLogger("buyers").warning(text)


engine = create_async_engine(DATABASE_URL.replace("postgresql:", "postgresql+asyncpg:"))


async def database() -> AsyncIterator[None]:
    async with engine.begin() as connection:
        # The API and the worker may start together, so they take turns.
        await connection.execute(select(func.pg_advisory_xact_lock(1)))
        await connection.run_sync(Base.metadata.create_all)
    yield
    await engine.dispose()


# The loser of a race to change or add a product starts again from what the winner wrote.
after_a_lost_race = Retry(
    attempts=30, wait=wait_random_exponential(0.01, max=0.5), on=(StaleDataError, IntegrityError)
)

host = (
    Ferrite.builder()
    .lifespan(database)
    .message_store(PostgresMessageStore(DATABASE_URL, sessions=async_sessionmaker(engine)))
    .service(LogNotifier(), as_type=handlers.Notifier)
    .provider(unit_of_work)
    .handlers_from(handlers)
    .handlers_from(views)
    .retry(after_a_lost_race)
    # In a queue of its own, a failing notifier cannot hold up a product's other events.
    .queue("notices")
    .handler(handlers.report_shortage, queue="notices")
    .transport(AmqpTransport(BROKER_URL))
    .publish(Allocated)
    .durably_to("amqp://exchange/allocations")
    .listen("amqp://queue/batch-changes", bind=(), default_type=ChangeBatchQuantity)
    .build()
)
