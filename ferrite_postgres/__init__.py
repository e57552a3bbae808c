"""Ferrite's message store on PostgreSQL."""

try:
    from ferrite_postgres.store import PostgresMessageStore
except ModuleNotFoundError as error:
    if error.name == "asyncpg":
        error.add_note("Install Ferrite with its `postgres` extra, or: pip install asyncpg")
    raise

__all__ = ["PostgresMessageStore"]
