"""Databases as SQL text. A URL is PostgreSQL's, or the path of an SQLite file."""

import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import asyncpg

from tests.servers.server import find_binary

DUMPS = Path(__file__).parent / "dumps"


def dump(url, data=True):
    if not url.startswith("postgres"):
        with closing(sqlite3.connect(url)) as db:
            lines = [line for line in db.iterdump() if data or line.startswith("CREATE")]
        return "\n".join(lines) + "\n"
    pg_dump = find_binary("pg_dump", "postgresql", "/usr/lib/postgresql/*/bin")
    command = [pg_dump, "--no-owner", "--column-inserts" if data else "--schema-only", url]
    text = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    # Its headings, and what only psql or one version of the server understands.
    text = re.sub(r"^(--|\\|SET transaction_timeout).*\n", "", text, flags=re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


async def restore(url, text):
    if not url.startswith("postgres"):
        with closing(sqlite3.connect(url)) as db:
            db.executescript(text)
        return
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(text)
    finally:
        await connection.close()


def schema(url):
    """Its statements, with no regard to their order, comments or layout."""
    text = re.sub(r"--.*", "", dump(url, data=False))
    return sorted(" ".join(each.split()) for each in re.split(r"\n(?=CREATE|ALTER)", text))
