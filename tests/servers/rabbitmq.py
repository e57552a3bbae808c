"""A throwaway RabbitMQ node with no plugins, sharing nothing with any other."""

import os
import secrets

from .server import HOST, Server, ServerUnavailable, accepts, find_binary, free_port

# The scripts in Debian's /usr/sbin insist on the system's own node and account.
SCRIPTS = "/usr/lib/rabbitmq/bin"
ERLANG_FLAGS = (
    "+sbwt none +sbwtdcpu none +sbwtdio none +stbt u "
    "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
)


class RabbitMQ(Server):
    """`config` holds further lines for rabbitmq.conf."""

    def __init__(self, config=""):
        super().__init__()
        self._server = find_binary("rabbitmq-server", "rabbitmq-server", SCRIPTS)
        self._ctl = find_binary("rabbitmqctl", "rabbitmq-server", SCRIPTS)
        self._epmd = find_binary("epmd", "erlang-base")
        self._config = config
        self._epmd_port, self._dist_port = free_port(), free_port()
        self.node = f"ferrite{self.port}@localhost"
        self.user, self.password = "ferrite", secrets.token_hex(8)
        self.url = f"amqp://{self.user}:{self.password}@{HOST}:{self.port}/"

    @classmethod
    def from_environment(cls):
        """The broker at FERRITE_TEST_AMQP_URL if that is set, and otherwise a new one."""
        url = os.environ.get("FERRITE_TEST_AMQP_URL")
        return SuppliedBroker(url) if url else cls()

    def ctl(self, *arguments):
        """Run rabbitmqctl on this node and return what it prints."""
        return self._run(self._ctl, "--node", self.node, "--silent", *map(str, arguments))

    def _prepare(self):
        self._write("enabled_plugins", "[].\n")
        self._write(
            "rabbitmq.conf",
            f"listeners.tcp.1 = {HOST}:{self.port}\n"
            f"default_user = {self.user}\n"
            f"default_pass = {self.password}\n"
            f"{self._config}\n",
        )
        # Left to itself, Erlang starts a port mapper that outlives the node.
        epmd = self._spawn([self._epmd])
        self._wait_for(epmd, lambda: accepts(self._epmd_port))

    def _command(self):
        return [self._server]

    def _environment(self):
        home = self.directory
        return super()._environment() | {
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_NODENAME": self.node,
            "RABBITMQ_DIST_PORT": str(self._dist_port),
            "RABBITMQ_CONF_ENV_FILE": str(home / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": ERLANG_FLAGS,
            "RABBITMQ_CTL_ERL_ARGS": ERLANG_FLAGS,
            # Makes the start script exec the node, so that its exit is the one waited for.
            "RUNNING_UNDER_SYSTEMD": "true",
        }


class SuppliedBroker:
    """Someone else's broker: it can be used, but not stopped or administered."""

    def __init__(self, url):
        self.url = url

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        pass

    def start(self):
        pass

    def _refuse(self, *arguments):
        raise ServerUnavailable("the broker at FERRITE_TEST_AMQP_URL cannot be controlled")

    stop = restart = kill = ctl = _refuse
