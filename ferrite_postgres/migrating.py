"""Bringing a schema up to date."""

from typing import Any

import asyncpg

from ferrite.durability.queries import load_migrations, load_queries, missing_migrations

SQL = load_queries(__name__, "queries.sql")
MIGRATIONS = load_migrations(__name__)


def in_schema(sql: str, schema: str) -> str:
    return sql.replace("ferrite.", f'"{schema}".')


def scripts(migrations: list[str], schema: str) -> list[str]:
    """The SQL that applies these migrations and counts them."""
    steps = (step for each in migrations for step in (each, SQL.count_migration))
    return [in_schema(step, schema) for step in (SQL.create_migrations, *steps)]


def standalone_scripts(schema: str) -> list[str]:
    """Each migration as one script, to run by other means."""
    first, *rest = ("\n".join(scripts([each], schema)) for each in MIGRATIONS)
    return [f'CREATE SCHEMA IF NOT EXISTS "{schema}";\n{first}', *rest]


async def migrate(connection: "asyncpg.Connection[Any]", schema: str, allowed: bool) -> None:
    # READ COMMITTED, so that a host that waited for the lock sees what the one before it did.
    async with connection.transaction(isolation="read_committed"):
        await connection.execute(SQL.lock_schema, schema)
        [(has_schema, has_table)] = await connection.fetch(SQL.find_schema, schema)
        applied = await connection.fetchval(in_schema(SQL.version, schema)) if has_table else 0
        if missing := missing_migrations(MIGRATIONS, applied, allowed, f"The schema {schema!r}"):
            if not has_schema:  # IF NOT EXISTS would still need the right to create one.
                await connection.execute(f'CREATE SCHEMA "{schema}"')
            for script in scripts(missing, schema):
                await connection.execute(script)
