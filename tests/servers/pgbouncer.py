"""A throwaway PgBouncer in transaction mode."""

import signal

from .server import HOST, Server, find_binary, through


class PgBouncer(Server):
    """Stands before every database of `postgres`. Keyword arguments are PgBouncer settings."""

    stop_signal = signal.SIGINT
    refuses_root = True

    def __init__(self, postgres, **settings):
        super().__init__()
        self._pgbouncer = find_binary("pgbouncer", "pgbouncer")
        self.postgres = postgres
        self._settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
            "pool_mode": "transaction",
            "max_client_conn": 300,
            "server_login_retry": 1,
            **settings,
        }

    @property
    def url(self):
        return self.url_for(self.postgres.url)

    def url_for(self, database_url):
        """The URL that reaches the same database through the pooler."""
        return through(database_url, self.port)

    def _prepare(self):
        self._write("users.txt", f'"{self.postgres.user}" "{self.postgres.password}"\n')
        lines = [
            "[databases]",
            f"* = host={HOST} port={self.postgres.port}",
            "[pgbouncer]",
            *(f"{name} = {value}" for name, value in self._settings.items()),
        ]
        self._write("pgbouncer.ini", "\n".join(lines) + "\n")

    def _command(self):
        return [self._pgbouncer, "pgbouncer.ini"]
