"""Ferrite's embedded message store."""

from ferrite.sqlite.store import SqliteMessageStore

__all__ = ["SqliteMessageStore"]
