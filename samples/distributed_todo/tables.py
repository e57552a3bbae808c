"""Stands in for the applications' own migrations."""

from collections.abc import AsyncIterator

import asyncpg

from .settings import DATABASE_URL


async def create(table: str) -> AsyncIterator[None]:
    """A lifespan, so that the table is there before any handler runs."""
    db = await asyncpg.connect(DATABASE_URL)
    try:
        await db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    finally:
        await db.close()
    yield
