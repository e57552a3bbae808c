"""A throwaway PostgreSQL cluster, with password authentication and fsync on."""

import secrets
import signal
from urllib.parse import urlsplit

from .server import HOST, Server, find_binary


class Postgres(Server):
    """Keyword arguments are server settings, as in `Postgres(max_connections=10)`."""

    user = "ferrite"
    stop_signal = signal.SIGINT  # A fast shutdown; SIGTERM would wait for clients to leave.
    # Every backend exits at once with no checkpoint. SIGKILL would orphan them and their memory.
    kill_signal = signal.SIGQUIT
    refuses_root = True

    def __init__(self, **settings):
        super().__init__()
        self._initdb, self._postgres, self._psql = (
            find_binary(name, "postgresql", "/usr/lib/postgresql/*/bin")
            for name in ("initdb", "postgres", "psql")
        )
        self.password = secrets.token_hex(8)
        self._settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 300,
            **settings,
        }

    @property
    def url(self):
        return self._url_of("postgres")

    def create_database(self):
        """Make an empty database and return its URL."""
        name = f"test_{secrets.token_hex(6)}"
        self.sql(f"CREATE DATABASE {name}")
        return self._url_of(name)

    def drop_database(self, url):
        self.sql(f"DROP DATABASE IF EXISTS {urlsplit(url).path[1:]} WITH (FORCE)")

    def sql(self, statement, url=None):
        """Run a statement through psql and return its rows as text."""
        return self._run(self._psql, "-XAtq", "-c", statement, url or self.url).strip()

    def _url_of(self, database):
        return f"postgresql://{self.user}:{self.password}@{HOST}:{self.port}/{database}"

    def _prepare(self):
        self._run(
            self._initdb,
            "--pgdata=data",
            f"--username={self.user}",
            f"--pwfile={self._write('password', self.password)}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )

    def _command(self):
        settings = (f"--{name}={value}" for name, value in self._settings.items())
        return [self._postgres, "-D", "data", *settings]

    def _ready(self):
        # The port opens before recovery ends; the pid file's last line tells the two apart.
        try:
            return (self.directory / "data/postmaster.pid").read_text().split()[-1:] == ["ready"]
        except FileNotFoundError:
            return False
