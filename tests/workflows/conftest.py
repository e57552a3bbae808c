from tests.durability.conftest import database

__all__ = ["database"]
