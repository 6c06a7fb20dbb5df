from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gridagent.core.console import Json, emit, example, show_table
from gridagent.core.tables.options import ReadOptions, with_read_options
from gridagent.core.text import printable
from gridlab.commands.startup import collect_seldom

app = typer.Typer()


@app.command(
    epilog=example(
        "gridagent evaluate feeder.csv --report feeder.html",
        "gridagent evaluate feeder.csv --rounds 5 --json",
    )
)
@with_read_options
def evaluate(
    file: Annotated[Path, typer.Argument(help="Healthy readings: CSV, Parquet or Excel.")],
    read_options: ReadOptions,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Also write a report.")] = None,
    rounds: Annotated[int, typer.Option(min=1, max=1000)] = 50,
    epochs: Annotated[int, typer.Option(min=1, max=1000, help="Per round.")] = 4,
    samples: Annotated[int, typer.Option(min=16, max=100_000, help="Training windows per site.")] = 376,
    batch: Annotated[
        int, typer.Option(min=1, max=4096, help="The paper's 8 takes three times as long.")
    ] = 32,
    probes: Annotated[int, typer.Option(min=10, max=1_000_000, help="Test windows, at most.")] = 1000,
    bits: Annotated[Literal[2048, 3072, 4096], typer.Option(help="Of the Paillier key.")] = 3072,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    as_json: Json = False,
) -> None:
    """Measure how well spikes in your data are caught: by a fleet, alone, pooled, and by baselines."""
    from gridlab.detection.outputs import check_outputs

    check_outputs([report], [file])
    collect_seldom()

    from gridagent.core.tables.reader import read_table

    table = read_table(file, read_options)

    from gridlab.detection.experiment import Plan, run_experiment

    experiment = run_experiment(table, Plan(rounds, epochs, samples, batch, bits, seed), probes)
    if report:
        from gridlab.detection.experiment_report import experiment_report

        experiment_report(experiment).write(report)
    emit(experiment.summary() | {"report": report}, as_json, _show)


def _show(result: dict[str, Any]) -> None:
    for note in result["notes"]:
        typer.echo(printable(note), err=True)
    header = ["method", "score", "rule", "F1 K=2", "F1 K=3", "F1 K=5", "false alarms"]
    rows = [
        [f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row.values()]
        for row in result["results"]
    ]
    show_table(header, [*rows, ["always alarm", "-", "-", "0.667", "0.667", "0.667", "1.000"]])
    print(f"\n{result['probes']:,} windows, each scored clean and with K standard deviations on one channel.")
    print(f"Encrypted training took {result['encrypted_overhead']:.2f} times the CPU time of plain.")
    if result["report"]:
        print(printable(f"Wrote {result['report']}."))
