import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gridagent.commands import labels
from gridagent.core.console import ConfigPath, Json, emit, example
from gridagent.core.errors import UserError
from gridagent.core.text import printable
from gridagent.core.times import iso, parse_moment, parse_span

if TYPE_CHECKING:
    from gridagent.store.alerts import Alerts

app = typer.Typer()
app.add_typer(labels.app)

Device = Annotated[str, typer.Argument(help="The device's name in the config.")]


@contextmanager
def _store(context: typer.Context, config: Path | None) -> Iterator["Alerts"]:
    from gridagent.core.host.files import make_folder
    from gridagent.paths import find_data_dir
    from gridagent.store.alerts import Alerts

    with closing(Alerts(make_folder(find_data_dir(config or context.obj)))) as store:
        yield store


@app.callback(
    invoke_without_command=True,
    epilog=example("gridagent alerts --active", "gridagent alerts --device feeder-1 --since 7d --json"),
)
def alerts(
    context: typer.Context,
    config: ConfigPath = None,
    active: Annotated[bool, typer.Option("--active", help="Only those that have not ended.")] = False,
    unacknowledged: Annotated[
        bool, typer.Option("--unacknowledged", help="Only those not yet seen to.")
    ] = False,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Only this device's.")] = None,
    kind: Annotated[Literal["anomaly", "limit", "silent", "supply", "fault"] | None, typer.Option()] = None,
    severity: Annotated[Literal["warning", "critical"] | None, typer.Option()] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="A time in UTC, or 2h for 2 h ago.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many; 50 in the table.")] = None,
    as_json: Json = False,
) -> None:
    """List the site's alerts, newest first; acknowledge or label them; shelve a device."""
    context.obj = config
    if context.invoked_subcommand:
        return
    from gridagent.status import show_alerts

    most = limit or (-1 if as_json else 50)
    with _store(context, config) as store:
        found = store.find(
            device=device,
            kind=kind,
            severity=severity,
            since=None if since is None else parse_moment(since, time.time()),
            active=active,
            unacknowledged=unacknowledged,
            limit=most,
        )
        if device is not None and not (found or store.find(device=device, limit=1)):
            from gridagent.config import load_config

            load_config(config).device(device)  # a mistyped name must not read as "all is well"
    labelled = {label.id: label.event_class for label in labels.stored(config)}
    emit(
        [entry.document() | {"label": labelled.get(entry.alert.id)} for entry in found],
        as_json,
        show_alerts if found else lambda _: print("No alerts."),
    )
    if len(found) == most and not limit:
        typer.echo(f"These are the newest {most}; --limit shows more.", err=True)


@app.command(epilog=example("gridagent alerts ack 3f9a", "gridagent alerts ack --all"))
def ack(
    context: typer.Context,
    ids: Annotated[list[str] | None, typer.Argument(help="Ids, or their first characters.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every alert not yet acknowledged.")] = False,
    config: ConfigPath = None,
    as_json: Json = False,
) -> None:
    """Mark alerts as seen to. An active one stays active until its cause is gone."""
    if bool(ids) == every:
        raise UserError("name the alerts by their ids, or give --all")
    with _store(context, config) as store:
        chosen = (
            [store.resolve(id_) for id_ in ids]
            if ids
            else [e.alert.id for e in store.find(unacknowledged=True)]
        )
        store.acknowledge(chosen, time.time())
    emit({"acknowledged": chosen}, as_json, lambda _: print(f"Acknowledged: {len(chosen)}"))


@app.command(epilog=example("gridagent alerts shelve feeder-1 --for 4h --reason 'tap changer service'"))
def shelve(
    context: typer.Context,
    device: Device,
    duration: Annotated[str, typer.Option("--for", metavar="SPAN", help="Such as 30min, 4h or 2d.")] = "8h",
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Shown by `status`.")] = "",
    config: ConfigPath = None,
    as_json: Json = False,
) -> None:
    """Record a device's new alerts but send none, for maintenance. Any still active afterwards are sent."""
    from gridagent.config import load_config
    from gridagent.store.alerts import Shelf

    shelf = Shelf(
        load_config(config or context.obj).device(device).name, time.time() + parse_span(duration), reason
    )
    with _store(context, config) as store:
        store.shelve(shelf)
    result = shelf._asdict() | {"until": iso(int(shelf.until))}
    emit(result, as_json, lambda _: print(f"{device} is shelved until {result['until']}."))


@app.command(epilog=example("gridagent alerts unshelve feeder-1"))
def unshelve(
    context: typer.Context, device: Device, config: ConfigPath = None, as_json: Json = False
) -> None:
    """End a device's maintenance early."""
    with _store(context, config) as store:
        if device not in (shelved := [shelf.device for shelf in store.shelves(time.time())]):
            raise UserError(f"{device} is not shelved; these are: {', '.join(shelved) or 'none'}")
        store.unshelve(device)
    emit({"device": device}, as_json, lambda _: print(f"{printable(device)} is no longer shelved."))
