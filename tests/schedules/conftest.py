from tests.durability.conftest import database  # noqa: F401
