from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gridagent.core.console import Json, emit, example, progress, show_table
from gridagent.core.errors import UserError
from gridagent.core.tables.options import ReadOptions, with_read_options
from gridagent.core.text import printable
from gridlab.commands.startup import collect_seldom

app = typer.Typer()

_FIGURES = ("accuracy", "precision", "recall", "macro_f1")


@app.command(
    epilog=example(
        "gridagent classify data*.csv --report report.html",
        "gridagent classify earth-fault.csv normal.csv --event-rows 100 --save events.model",
        "gridagent classify new.csv --model events.model --output classes.csv",
        "gridagent classify --simulate --report report.html",
    )
)
@with_read_options
def classify(
    read_options: ReadOptions,
    files: Annotated[
        list[Path] | None, typer.Argument(help="With a column of classes, or one file for each class.")
    ] = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Take simulated faults and attacks in place of files.")
    ] = False,
    labels: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of classes, if not class, label or marker.")
    ] = None,
    event_rows: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Every N rows are one event; else each row is.")
    ] = None,
    split: Annotated[
        Literal["auto", "files", "events", "random"],
        typer.Option(help="What is held out for the test. A random split leaks, and is labelled so."),
    ] = "auto",
    test_share: Annotated[float, typer.Option(min=0.05, max=0.9, help="How much is held out.")] = 0.3,
    sites: Annotated[int, typer.Option(min=3, max=100, help="How many are simulated.")] = 10,
    deal: Annotated[
        Literal["classes", "files"], typer.Option(help="Sites get unequal shares of classes, or whole files.")
    ] = "classes",
    rounds: Annotated[int, typer.Option(min=1, max=1000, help="Of training.")] = 40,
    components: Annotated[int, typer.Option(min=2, max=1000, help="The most that PCA keeps.")] = 100,
    rivals: Annotated[bool, typer.Option(help="Also train a CNN, an LSTM, an RNN and an RBM.")] = True,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For training and dealing.")] = 0,
    report: Annotated[Path | None, typer.Option(metavar="HTML", help="Also write a report.")] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the trained model.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Apply this model; do not train.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Gets the class of each row or event that is tested.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Learn the classes of labelled rows or events as a fleet would, and test it; or apply a saved model."""
    from gridlab.detection.outputs import check_outputs

    if bool(files) == simulate:
        raise UserError("name the files to classify, or give --simulate")
    if model and (save or report or event_rows or simulate):
        raise UserError(
            "--model only applies a model to files; drop --save, --report, --event-rows, --simulate"
        )
    if simulate and (event_rows or labels):
        raise UserError("simulated events have their own length and classes; drop --event-rows and --labels")
    check_outputs([report, save, output], [*(files or ()), *([model] if model else ())])
    collect_seldom()

    from gridlab.classification import applying, corpus

    tables = corpus.read_files(files or (), read_options, labels, to_learn=not model)
    if model:
        applied = applying.apply_model(model, tables)
        applied.write(output)
        emit(applied.summary() | {"output": output}, as_json, _show_applied)
        return

    data = corpus.simulated_feeders() if simulate else corpus.for_training(tables, event_rows or 1)

    from gridlab.classification.study import Plan, run_study

    plan = Plan(sites, rounds, split, test_share, deal, components, rivals, seed=seed)
    with progress("Training", plan.steps) as advance:
        study = run_study(data, plan, advance)
    applying.Applied(study.test, study.classifier, study.verdicts).write(output)
    if save:
        study.classifier.save(save)
    if report:
        from gridlab.classification.report import study_report

        study_report(study).write(report)
    emit(study.summary() | {"report": report, "model": save, "output": output}, as_json, _show_study)


def _show_study(result: dict[str, Any]) -> None:
    _show_notes(result)
    print(
        f"Trained on {result['training']:,} {result['unit']} at {result['sites']} simulated sites, "
        f"and tested on {result['test']:,}.\nSplit: {result['split']['description']}.\n"
    )
    _show_scores(result)
    _show_written(result)


def _show_applied(result: dict[str, Any]) -> None:
    _show_notes(result)
    show_table(["class", result["unit"]], result["answers"].items())
    if labelled := result["against_labels"]:
        print()
        _show_scores(labelled)
    _show_written(result)
    if not result["output"]:
        typer.echo("--output writes the class of each.", err=True)


def _show_scores(result: dict[str, Any]) -> None:
    rows = [[model["model"], *(f"{model[key]:.3f}" for key in _FIGURES)] for model in result["models"]]
    show_table(["model", "accuracy", "precision", "recall", "macro-F1"], rows)
    print()
    names, counts = result["confusion"]["names"], result["confusion"]["counts"]
    show_table(
        ["true \\ answer", *names], [[n, *row] for n, row in zip(names, counts, strict=True) if any(row)]
    )


def _show_notes(result: dict[str, Any]) -> None:
    for note in result["notes"]:
        typer.echo(printable(note), err=True)


def _show_written(result: dict[str, Any]) -> None:
    if written := [str(result[key]) for key in ("report", "model", "output") if result.get(key)]:
        print("\n" + printable(f"Wrote {', '.join(written)}."))
