"""The fleet's view, and its alerts, for a terminal."""

from collections.abc import Sequence

import typer

from gridagent.core.console import show_table
from gridagent.core.protocol.reports import AlertReport
from gridagent.core.text import describe_class, describe_others, printable
from gridagent.core.times import iso
from gridaggregator.overview.view import FleetView, ago
from gridaggregator.rounds.status import some

ROWS_SHOWN = 20


def show_view(view: FleetView, everyone: bool) -> None:
    daemon = view.aggregator
    link = f"{'connected' if daemon.connected else 'not connected'} to {daemon.broker}"
    apart = {
        "late": [member.name for member in view.members if member.late],
        "set aside": [member.name for member in view.members if member.set_aside],
    }
    facts = {
        "fleet": f"{view.fleet}, roster {view.roster}",
        "aggregator": f"running, {link}" if view.running else "not running",
        "page": daemon.page,
        "sites": ", ".join(f"{count} {state}" for state, count in view.sites.items()) or "none",
        **{label: some(names) for label, names in apart.items()},
        "key holders": view.holders
        and f"{', '.join(view.holders)} ({view.holders_up} up, {view.threshold} needed)",
        "open alerts": str(view.open_alerts),
        "dropped": ", ".join(f"{count} {reason}" for reason, count in sorted(daemon.dropped.items())),
    }
    for label, fact in facts.items():
        if fact:
            typer.echo(f"{label:12} {printable(str(fact))}")
    if view.tasks:
        typer.echo()
        rows = [(t.task, t.state, t.round, t.version, t.loss, t.summary) for t in view.tasks]
        show_table(("task", "state", "round", "model", "loss", ""), rows)
    if view.results:
        typer.echo()
        results = [(r.subject, ago(r.time, view.time), r.result.get("summary")) for r in view.results]
        show_table(("result", "published", ""), results)
    _show_members(view, everyone)
    if view.alerts:
        typer.echo()
        show_alerts(view.alerts[:ROWS_SHOWN])
        if view.open_alerts > ROWS_SHOWN:
            typer.echo(
                f"and {view.open_alerts - ROWS_SHOWN} more; `gridagent fleet alerts --open` lists them"
            )
    typer.echo()
    for problem in view.problems:
        typer.secho(f"problem: {printable(problem)}", fg="red")
    if view.healthy:
        typer.secho("The fleet is healthy.", fg="green")


def show_alerts(alerts: Sequence[AlertReport]) -> None:
    rows = [
        (
            iso(int(a.start.timestamp())),
            iso(int(a.end.timestamp())) if a.end else "open",
            a.site,
            a.device,
            a.severity,
            a.message + describe_others(a.channels, a.message) + describe_class(a.event_class, a.confidence),
        )
        for a in alerts
    ]
    show_table(("start", "end", "site", "device", "severity", "alert"), rows)


def _show_members(view: FleetView, everyone: bool) -> None:
    shown = view.members if everyone else view.members[:ROWS_SHOWN]
    if not shown:
        return
    rows = [
        (
            member.name,
            "key holder" if member.holder else member.role,
            member.state,
            ago(member.heard, view.time),
            member.health and f"{member.health.devices - member.health.devices_down}/{member.health.devices}",
            member.open_alerts,
            "; ".join(member.remarks),
        )
        for member in shown
    ]
    typer.echo()
    show_table(("member", "role", "state", "heard", "devices up", "alerts", ""), rows)
    if len(shown) < len(view.members):
        typer.echo(f"and {len(view.members) - len(shown)} more, none of them worse off; --all lists them")
