"""`gridagent fleet`: looking at it."""

from contextlib import closing
from typing import Annotated

import typer

from gridagent.core.console import Json, emit, example
from gridagent.core.errors import UserError
from gridagent.core.text import printable
from gridaggregator.commands.options import DEFAULT_DIR, AggregatorDir, FleetDir

app = typer.Typer()


@app.command(epilog=example("gridagent fleet status"))
def status(
    folder: AggregatorDir = DEFAULT_DIR,
    everyone: Annotated[bool, typer.Option("--all", help="List every member, however many.")] = False,
    as_json: Json = False,
) -> None:
    """Who is up, how rounds go, and what needs doing. Exits 1 unless the fleet is healthy."""
    from gridaggregator.fleet.authority import find_aggregator
    from gridaggregator.overview.text import show_view
    from gridaggregator.overview.view import read_view

    view = read_view(find_aggregator(folder))
    emit(view, as_json, lambda _: show_view(view, everyone))
    raise typer.Exit(0 if view.healthy else 1)


@app.command(epilog=example("gridagent fleet alerts --open --site north-1"))
def alerts(
    folder: AggregatorDir = DEFAULT_DIR,
    only_open: Annotated[bool, typer.Option("--open", help="Only those that have not ended.")] = False,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Only this site's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="At most this many.")] = 1000,
    as_json: Json = False,
) -> None:
    """List the alerts that the aggregator has recorded, newest first."""
    from gridaggregator.daemon.config import RECORDS, load_membership
    from gridaggregator.daemon.records import Records
    from gridaggregator.fleet.authority import find_aggregator
    from gridaggregator.overview.text import show_alerts

    home = find_aggregator(folder)
    roster = load_membership(home).roster
    with closing(Records(home / RECORDS)) as records:
        found = records.alerts(only_open, site and printable(site), limit + 1)
    if site and not found and site not in roster.by_name:
        raise UserError(f"{site} is not a site of this fleet; `gridagent fleet status --all` lists them")
    emit(found[:limit], as_json, show_alerts)
    if len(found) > limit:
        typer.echo(f"There are more than these {limit}; raise --limit to see them.", err=True)


@app.command(epilog=example("gridagent fleet show"))
def show(folder: FleetDir = DEFAULT_DIR, as_json: Json = False) -> None:
    """List members, key holders, classes and certificates."""
    from gridaggregator.fleet.authority import Authority
    from gridaggregator.fleet.summary import show_summary, summarise

    emit(summarise(Authority(folder)), as_json, show_summary)
