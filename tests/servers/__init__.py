"""Throwaway real servers on free loopback ports, started from the installed binaries."""

from .pgbouncer import PgBouncer
from .postgres import Postgres
from .proxy import Proxy
from .rabbitmq import RabbitMQ
from .server import ServerUnavailable, free_port

__all__ = ["PgBouncer", "Postgres", "Proxy", "RabbitMQ", "ServerUnavailable", "free_port"]
