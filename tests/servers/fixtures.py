"""A pytest plugin: one server of each kind for the session, started when first asked for.

A test that stops or kills one of them must start it again before it ends.
"""

import os

import pytest

from . import PgBouncer, Postgres, RabbitMQ, ServerUnavailable


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """A missing server skips the test, unless FERRITE_REQUIRE_SERVERS=1 makes it fail."""
    try:
        return (yield)
    except ServerUnavailable as reason:
        if os.environ.get("FERRITE_REQUIRE_SERVERS") == "1":
            raise
        pytest.skip(str(reason))


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """The URL of an empty database."""
    url = postgres.create_database()
    yield url
    postgres.start()  # A test that failed while the server was down must not fail the next.
    postgres.drop_database(url)


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    """Reach a database through it with `pgbouncer.url_for(postgres_url)`."""
    with PgBouncer(postgres) as server:
        yield server


@pytest.fixture(scope="session")
def rabbitmq():
    with RabbitMQ.from_environment() as server:
        yield server
