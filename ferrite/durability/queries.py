"""Named queries from `.sql` files.

Queries that both stores share are written once, in the SQL that PostgreSQL and SQLite have in
common, with four conventions that each store translates: `ferrite.NAME` is an object in the
store's schema, `ferrite.now()` the database's clock, `$1::type` a parameter, and `= ANY($1::t[])`
a test against a list.
"""

import re
from importlib.resources import files
from types import SimpleNamespace

from ferrite.contracts.errors import SchemaError


def load_queries(module: str, file: str) -> SimpleNamespace:
    """The statements of a file beside `module`, each under its `-- name:`."""
    text = files(module.rpartition(".")[0]).joinpath(file).read_text(encoding="utf-8")
    parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    statements = (re.sub(r"^\s*--.*\n", "", part, flags=re.MULTILINE) for part in parts[2::2])
    return SimpleNamespace(**dict(zip(parts[1::2], map(str.strip, statements), strict=True)))


def load_migrations(module: str) -> list[str]:
    """The scripts of `migrations/`, in order. The schema's version is how many it has had."""
    scripts = sorted(
        files(module.rpartition(".")[0]).joinpath("migrations").iterdir(),
        key=lambda each: each.name,
    )
    return [each.read_text(encoding="utf-8") for each in scripts if each.name.endswith(".sql")]


def missing_migrations(known: list[str], applied: int, migrate: bool, place: str) -> list[str]:
    """The scripts to run on a schema at version `applied`, or an error if none may be."""
    if applied > len(known):
        raise SchemaError(
            f"{place} is at version {applied}, newer than the {len(known)} that this Ferrite "
            "knows. Upgrade ferrite-bus on this host."
        )
    if applied < len(known) and not migrate:
        raise SchemaError(
            f"{place} is at version {applied}, but this Ferrite needs {len(known)}. Run "
            "`ferrite db migrate`, or start one host without migrate=False."
        )
    return known[applied:]


def checked_schema(schema: str) -> str:
    # The name is written into SQL, since an identifier cannot be a parameter.
    if not isinstance(schema, str) or not re.fullmatch(r"[A-Za-z0-9_-]{1,48}", schema):
        raise ValueError(f"schema must be 1 to 48 ASCII letters, digits, _ or -, not {schema!r}.")
    return schema
