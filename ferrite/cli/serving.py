"""`ferrite run` and `ferrite dashboard`."""

import os
import signal
from contextlib import ExitStack

import click

from ferrite._phrases import counted
from ferrite.cli.application import app, connected, load
from ferrite.cli.failures import Exit, Failure

_PORT = click.IntRange(0, 65535)
_LEVELS = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
_log_level = click.option("--log-level", type=_LEVELS, default="info", show_default=True)


@click.command(context_settings={"show_default": True})
@app
@click.option("--queue", "-q", "queues", multiple=True, help="Take only this queue. Repeatable.")
@click.option("--capability", "-c", "capabilities", multiple=True, help="Offer this. Repeatable.")
@click.option("--until-settled", is_flag=True, help="Exit once the due work is done.")
@click.option("--grace", type=click.FloatRange(0), default=30, help="Seconds to finish on a stop.")
@click.option("--health-port", type=_PORT, help="Answer GET /healthz on this port.")
@click.option("--health-host", default="127.0.0.1", help="The health port's address.")
@_log_level
def run(
    app: str,
    queues: tuple[str, ...],
    capabilities: tuple[str, ...],
    until_settled: bool,
    grace: float,
    health_port: int | None,
    health_host: str,
    log_level: str,
) -> None:
    """Run a worker until SIGTERM or Ctrl-C. A second signal cuts the grace short."""
    import asyncio

    from ferrite.cli import worker

    process = worker.Worker(load(app))
    worker.log_to_stderr(log_level)
    with asyncio.Runner() as runner, ExitStack() as stack:
        if health_port is not None:
            port = worker.health_port(process.host, runner.get_loop(), health_host, health_port)
            stack.enter_context(port)
        runner.run(
            process.run(until_settled, grace, queues=queues or None, capabilities=capabilities)
        )
    if until_settled and not process.settled:
        raise Failure("Stopped before the work had settled.", Exit.NO)
    if until_settled and process.dead_letters:
        raise Failure(f"Settled, leaving {counted(process.dead_letters, 'dead letter')}.", Exit.NO)


@click.command(context_settings={"show_default": True})
@app
@click.option("--host", "address", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=_PORT, default=8000)
@_log_level
def dashboard(app: str, address: str, port: int, log_level: str) -> None:
    """Serve the dashboard. Its token is read from FERRITE_TOKEN."""
    try:
        import uvicorn

        from ferrite import web
    except ModuleNotFoundError as error:
        fix = "pip install 'ferrite-bus[web]'"
        raise Failure(f"The dashboard needs {error.name}. Install the web extra: {fix}") from None
    from ferrite.cli import worker

    # Not an option, which anyone on the machine could read in the list of processes.
    if not (token := os.environ.get("FERRITE_TOKEN")):
        raise Failure("The dashboard needs a token: export FERRITE_TOKEN=$(openssl rand -hex 24)")
    host = load(app)
    pages = web.dashboard(host, token=token)
    worker.log_to_stderr(log_level)
    # Connected here and not by the app's lifespan, whose failure uvicorn would log as a traceback.
    # The access log is off because approval tokens are in URLs.
    server = uvicorn.Server(
        uvicorn.Config(pages, lifespan="off", log_config=None, access_log=False)
    )
    # uvicorn raises its signal again once it has stopped, which must not kill the process.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, server.handle_exit)
    with connected(host) as session, worker.listen(address, port) as socket:
        shown = f"[{address}]" if ":" in address else address
        click.echo(f"The dashboard is at http://{shown}:{socket.getsockname()[1]}/", err=True)
        session.wait(server.serve([socket]))


COMMANDS = [run, dashboard]
