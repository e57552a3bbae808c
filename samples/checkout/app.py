"""The wiring."""

from ferrite import Builder, Ferrite
from ferrite.sqlite import SqliteMessageStore
from samples.checkout import saga, shop
from samples.checkout.messages import OrderPlaced


def builder(database: str = "checkout.db") -> Builder:
    """`database` is a SQLite file, or the URL of a PostgreSQL database."""
    app = Ferrite.builder().handlers_from(saga).handlers_from(shop)
    app.saga(saga.Checkout, name="checkout.v1", key="order_id", started_by=[OrderPlaced])
    if "://" not in database:
        return app.message_store(SqliteMessageStore(database))
    from ferrite_postgres import PostgresMessageStore

    return app.message_store(PostgresMessageStore(database))
