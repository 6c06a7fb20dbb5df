"""A site's state as `gridagent status` finds and shows it. Quick to import."""

import json
import time
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import typer

from gridagent.core.console import show_table
from gridagent.core.errors import UserError
from gridagent.core.host import lock
from gridagent.core.text import describe_class, describe_others, printable
from gridagent.core.times import iso, span
from gridagent.daemon.control import LAST_STATUS, Status, ask
from gridagent.store.results import load_results

MAX_ALERTS_SHOWN = 20


def read_status(folder: Path) -> Status:
    return (ask(folder) or _without_daemon(folder)) | {"results": load_results(folder)}


def _without_daemon(folder: Path) -> Status:
    """What the daemon said last, with the alerts as they are on disk."""
    from gridagent.store.alerts import FILE, Alerts

    status: Status = {"site": None, "time": None, "devices": [], "broker": None, "fleet": None}
    with suppress(FileNotFoundError, ValueError):
        status |= json.loads((folder / LAST_STATUS).read_bytes())
    pid = lock.holder(folder)
    if pid is None:
        what, detail = (
            "the daemon is not running",
            "start it with `systemctl start gridagent` or `gridagent run`",
        )
    else:
        what, detail = "the daemon is not answering", "it may be starting; if this lasts, restart it"
    problems = [{"what": what, "detail": detail, "serious": True}]
    status |= {"running": pid is not None, "healthy": False, "pid": pid, "since": None, "problems": problems}
    status |= {"alerts": [], "queued_alerts": 0}
    for device in status["devices"]:
        device["state"] = "unknown"
    if status["broker"]:
        status["broker"] |= {"connected": False, "queued_messages": 0}
    if (folder / FILE).exists():
        try:
            with closing(Alerts(folder)) as alerts:
                status["alerts"] = [entry.document() for entry in alerts.find(active=True)]
                status["queued_alerts"] = alerts.queue_length()
        except UserError as error:
            problems.append({"what": "the alerts cannot be read", "detail": str(error), "serious": True})
    return status


def show_status(status: Status) -> None:
    site = f"Site {status['site']}" if status["site"] else "This site"
    if status["since"]:
        verdict = "healthy" if status["healthy"] else "NOT HEALTHY"
        headline = (
            f"{site} is {verdict}; the daemon (process {status['pid']}) started {_ago(status['since'])}"
        )
    else:
        headline = f"{site} is DOWN" + (
            f"; its last report was {_ago(status['time'])}" if status["time"] else ""
        )
    typer.secho(headline, bold=True, fg="green" if status["healthy"] else "red")
    for line in _links(status):
        typer.echo(printable(line))
    for name, result in status["results"].items():
        typer.echo(printable(f"{name.capitalize()}: {result['summary']} ({_ago(result['time'])})"))
    if status["devices"]:
        typer.echo()
        header = ["device", "state", "last good poll", "detector", "last error"]
        show_table(header, [_device_row(device) for device in status["devices"]])
    if alerts := status["alerts"]:
        typer.echo()
        more = "; `gridagent alerts --active` lists all" * (len(alerts) > MAX_ALERTS_SHOWN)
        show_alerts(alerts[:MAX_ALERTS_SHOWN], f"Active alerts: {len(alerts)}{more}")
    else:
        typer.echo("\nNo active alerts.")
    if status["problems"]:
        typer.echo()
    for problem in status["problems"]:
        typer.secho(
            "Problem: " if problem["serious"] else "Warning: ",
            fg="red" if problem["serious"] else "yellow",
            nl=False,
        )
        typer.echo(printable(f"{problem['what']}: {problem['detail']}"))


def show_alerts(alerts: list[dict[str, Any]], title: str | None = None) -> None:
    def row(alert: dict[str, Any]) -> list[object]:
        start = _epoch(alert["start"])
        state = f"ended after {span(_epoch(alert['end']) - start)}" if alert["end"] else "active"
        marks = [mark for mark in ("acknowledged", "shelved") if alert[mark]]
        label = f" [labelled {alert['label']}]" if alert.get("label") else ""
        what = alert["message"] + describe_others(alert["channels"], alert["message"])
        return [
            alert["id"],
            iso(int(start)),
            alert["device"],
            alert["severity"],
            ", ".join([state, *marks]),
            what + describe_class(alert["class"], alert["confidence"]) + label,
        ]

    show_table(["id", "start", "device", "severity", "state", "what"], map(row, alerts), title)


def _links(status: Status) -> list[str]:
    broker, fleet = status["broker"], status["fleet"]
    if broker is None:
        return ["Broker: none"] if status["time"] else []
    lines = [
        f"Broker: {broker['url']}, {'connected' if broker['connected'] else 'not connected'}, "
        f"last round trip {_ago(broker['last_round_trip'])}; "
        f"queued: {status['queued_alerts']} alerts, {broker['queued_messages']} messages"
    ]
    if fleet:
        role = ", key holder" * fleet["key_holder"]
        lines.append(f"Fleet:  {fleet['name']}, {fleet['sites']} sites, roster {fleet['roster']}{role}")
        for task in fleet["tasks"]:
            model = f", model {task['version']}" if task["version"] else ""
            when = f" ({_ago(task['time'])})" if task["time"] else ""
            lines.append(f"  {task['task']}: round {task['round']}{model}; this site {task['state']}{when}")
    return lines


def _device_row(device: dict[str, Any]) -> list[object]:
    detector = device["detector"]
    if detector == "warming up":
        detector += f", {device['warmup']:.0%}"
    elif detector == "scoring":
        detector += f", fleet model {device['model_version']}" if device["model_version"] else ", own model"
    error = device["last_error"] and f"{device['last_error']} ({_ago(device['last_error_time'])})"
    state = device["state"]
    if until := device["shelved_until"]:
        state += f", shelved for {span(_epoch(until) - time.time())}"
        if reason := device.get("shelved_reason"):
            state += f" ({reason})"
    return [device["name"], state, _ago(device["last_good"]), detector, error]


def _ago(moment: str | None) -> str:
    return f"{span(time.time() - _epoch(moment))} ago" if moment else "never"


def _epoch(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
