"""`ferrite status`, `scheduled`, `subscriptions` and `queues`."""

import click

from ferrite._phrases import counted, duration
from ferrite.cli import output
from ferrite.cli.application import app, connected
from ferrite.cli.failures import Exit, Failure
from ferrite.cli.output import as_json, brief, print_json, report, say, table


@click.command()
@app
@click.option("--check", is_flag=True, help="Exit 1 if anything needs a person.")
@as_json
def status(app: str, check: bool, as_json: bool) -> None:
    """Show the queues, the live hosts, and what is stuck."""
    with connected(app) as session:
        now = session.wait(session.admin.status())
    if as_json:
        print_json(now)
    else:
        headings = ("QUEUE", "BACKLOG", "OLDEST", "RUNNING", "RETRYING", "SCHEDULED", "DEAD")
        queues = (
            (
                q.name + " (paused)" * q.paused,
                q.backlog,
                None if q.oldest_age is None else duration(q.oldest_age),
                *(q.running, q.retrying, q.scheduled, q.dead_letters),
                f"{q.rate:,.1f}/s",
            )
            for q in now.queues
        )
        table((*headings, "RATE"), queues, "No queues.")
        if now.capped:
            say("There are too many timers to count, so these figures are lower bounds.")
        say("")
        hosts = (
            (h.name, str(h.pid), h.started_at, sum(h.handled.values()), ", ".join(h.queues) or None)
            for h in now.hosts
        )
        table(("HOST", "PID", "STARTED", "HANDLED", "QUEUES"), hosts, "No live hosts.")
        say("")
        for problem in now.problems or ["Nothing is stuck."]:
            say(output.printable(problem))
    if check and now.problems:
        raise click.exceptions.Exit(Exit.NO)


@click.command()
@app
@click.option("--cancel", metavar="ID", help="Cancel this message instead.")
@output.paging
@as_json
def scheduled(app: str, cancel: str | None, limit: int, after: str | None, as_json: bool) -> None:
    """List the messages that are not due yet, soonest first."""
    with connected(app) as session:
        if cancel is not None:
            session.wait(session.admin.scheduled.cancel(cancel))
            return report(as_json, f"Cancelled {cancel}.", cancelled=cancel)
        page = session.wait(session.admin.scheduled.list(after=after, limit=limit))
    if as_json:
        return print_json(page)
    rows = ((m.due_at, m.id, m.message_type, m.destination, brief(m.payload)) for m in page.items)
    table(("DUE", "ID", "TYPE", "DESTINATION", "PAYLOAD"), rows, "Nothing is scheduled.")
    output.more(page.next)


@click.group()
def subscriptions() -> None:
    """List or retire the subscriptions that hosts have recorded."""


@subscriptions.command("list")
@app
@as_json
def list_subscriptions(app: str, as_json: bool) -> None:
    """List them, with how many live hosts serve each."""
    with connected(app) as session:
        found = session.wait(session.admin.subscriptions.list())
    if as_json:
        return print_json(found)
    rows = ((s.address, s.queue, s.hosts, s.seen_at, s.former) for s in found)
    table(("ADDRESS", "QUEUE", "HOSTS", "LAST DECLARED", "ALIAS"), rows, "No subscriptions.")


@subscriptions.command()
@app
@click.argument("address")
@output.yes
@as_json
def retire(app: str, address: str, yes: bool, as_json: bool) -> None:
    """Stop delivering to an address. What waits for it becomes dead letters."""
    with connected(app) as session:
        known = {each.address: each for each in session.wait(session.admin.subscriptions.list())}
        if address not in known:
            what = f"No subscription has the address {address!r}. See `ferrite subscriptions list`."
            raise Failure(what, Exit.NOT_FOUND)
        if not yes:
            hosts = known[address].hosts
            served = f", which {counted(hosts, 'live host')} would declare again" * bool(hosts)
            output.confirm(f"Retire {address!r}{served}?")
        with output.progress("Retiring", None):
            count = session.wait(session.admin.subscriptions.retire(address))
    sentence = f"Retired {address!r}, leaving {counted(count, 'dead letter')}."
    report(as_json, sentence, retired=address, dead_letters=count)


@click.group()
def queues() -> None:
    """Pause or resume a queue, on every host."""


@queues.command()
@app
@click.argument("queue")
@as_json
def pause(app: str, queue: str, as_json: bool) -> None:
    """Start no more of its work. Running attempts finish, and new messages wait."""
    with connected(app) as session:
        session.wait(session.admin.queues.pause(queue))
    report(as_json, f"Paused {queue!r}.", queue=queue, paused=True)


@queues.command()
@app
@click.argument("queue")
@as_json
def resume(app: str, queue: str, as_json: bool) -> None:
    """Go on with its work."""
    with connected(app) as session:
        session.wait(session.admin.queues.resume(queue))
    report(as_json, f"Resumed {queue!r}.", queue=queue, paused=False)


COMMANDS = [status, scheduled, subscriptions, queues]
