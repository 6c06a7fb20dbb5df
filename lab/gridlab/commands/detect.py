from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gridagent.core.console import Json, emit, example, show_table
from gridagent.core.tables.options import ReadOptions, with_read_options
from gridagent.core.text import printable
from gridlab.commands.startup import collect_seldom

app = typer.Typer()

SHOWN_ALERTS = 20


@app.command(
    epilog=example(
        "gridagent detect --train may.csv --input june.csv --output scores.csv --report june.html",
        "gridagent detect --train own.csv --train b.csv --train c.csv --input new.csv --output scores.csv",
    )
)
@with_read_options
def detect(
    train: Annotated[
        list[Path],
        typer.Option(
            metavar="FILE", help="Healthy readings of one site. Repeat for more; the input's comes first."
        ),
    ],
    scored: Annotated[Path, typer.Option("--input", metavar="FILE", help="The readings to score.")],
    output: Annotated[Path, typer.Option(metavar="CSV", help="Gets time,score,threshold,anomaly,channel.")],
    read_options: ReadOptions,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Also write a report.")] = None,
    labels: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The column that is 1 during a fault; by default, anomaly."),
    ] = None,
    score: Annotated[
        Literal["channel", "window"], typer.Option(help="Per channel, or the window's error.")
    ] = "channel",
    rule: Annotated[Literal["tail", "msd", "mad"], typer.Option(help="How the threshold is set.")] = "tail",
    scope: Annotated[
        Literal["device", "fleet"], typer.Option(help="Whose scores set the threshold.")
    ] = "device",
    margin: Annotated[float, typer.Option(help="Multiplies the threshold; raise it for fewer alerts.")] = 1.0,
    history: Annotated[
        int, typer.Option(metavar="ROWS", help="Train on at most each file's last ROWS.")
    ] = 100_000,
    counter: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A channel to judge by its rate. Repeat for more."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For training.")] = 0,
    as_json: Json = False,
) -> None:
    """Train on healthy readings, then score every row of a file as the daemon would have."""
    from gridagent.core.settings import convert
    from gridagent.detection.settings import MIN_WARMUP, DetectionSettings
    from gridlab.detection.outputs import check_outputs

    chosen = {"score": score, "rule": rule, "scope": scope, "margin": margin, "history": history}
    settings = convert({**chosen, "warmup": MIN_WARMUP}, DetectionSettings)
    check_outputs([output, report], [*train, scored])
    collect_seldom()

    from gridagent.core.tables.writer import write_csv
    from gridlab.detection import replay

    found = replay.detect(
        train, scored, read_options, settings, labels=labels, counters=counter or (), seed=seed
    )
    write_csv(output, found.columns(), times=() if found.table.times is None else ("time",))
    if report:
        from gridlab.detection.replay_report import replay_report

        replay_report(found).write(report)
    emit(found.summary() | {"output": output, "report": report}, as_json, _show)


def _show(result: dict[str, Any]) -> None:
    for note in result["notes"]:
        typer.echo(printable(note), err=True)
    alerts = result["alerts"]
    print(f"Rows: {result['rows']:,}. Anomalous: {result['anomalies']:,}. Alerts: {len(alerts):,}.")
    if alerts:
        keys = ["start", "end", "severity", "message"]
        show_table(keys, [[alert[key] for key in keys] for alert in alerts[:SHOWN_ALERTS]])
    if len(alerts) > SHOWN_ALERTS:
        print(f"... and {len(alerts) - SHOWN_ALERTS:,} more; --json lists them all.")
    if versus := result["against_labels"]:
        print(
            f"Against the labels: F1 {versus['f1']:.2f} (always alarming: {versus['f1_always_alarm']:.2f}), "
            f"{versus['false_alarms']:.1%} false alarms, {versus['missed']:.1%} missed."
        )
    print(
        printable(f"Wrote {' and '.join(str(result[key]) for key in ('output', 'report') if result[key])}.")
    )
