"""The report of `gridagent evaluate`."""

from pathlib import Path

import numpy as np

from gridagent.detection.layout import History
from gridlab.detection import figures
from gridlab.detection.experiment import ENCRYPTED, SETTINGS, Experiment, Result
from gridlab.detection.metrics import Confusion
from gridlab.detection.replay import replay, watching
from gridlab.detection.trial import SITES, SIZES
from gridlab.reports.page import Report

_EXAMPLE_ROWS, _EXAMPLE_SPIKES = 1500, 8


def experiment_report(experiment: Experiment) -> Report:
    plan, trial, summary = experiment.plan, experiment.trial, experiment.summary()
    ours = {(r.score, r.rule): r for r in experiment.results if r.method == ENCRYPTED}
    default = ours["channel", "tail"]
    report = Report(
        f"Spike detection on {Path(experiment.table.source).name}",
        f"The first 80% of the file was cut into {SITES} sites, which trained for {plan.rounds} rounds of "
        f"{plan.epochs} epochs on up to {plan.samples} windows each. Then {len(trial.rows):,} later "
        "windows were scored clean, and again with K standard deviations added to or taken from one "
        "channel of the newest reading. These anomalies are simulated.",
    )
    headline, always = default.figures(), Confusion(1, 0, 1, 0).f1
    report.facts(
        {f"F1 at K = {size}": f"{headline[f'f1_k{size}']:.3f}" for size in SIZES}
        | {"F1 of always alarming": always}
        | {"false alarms": f"{headline['false_alarms']:.1%}"}
        | {"CPU time, encrypted over plain": summary["encrypted_overhead"]}
    )
    for note in experiment.table.notes:
        report.text(note)
    if trial.dropped:
        report.text(f"{trial.dropped:,} rows without a supply or a reading were dropped.")

    report.section("Results")
    rows = [[*row.values()] for row in summary["results"]] + [
        ["always alarm", "-", "-", *[always] * len(SIZES), 1.0]
    ]
    report.table(
        ["method", "score", "rule", *(f"F1, K = {size}" for size in SIZES), "false alarms"],
        [[*row[:3], *(f"{f1:.3f}" for f1 in row[3:-1]), f"{row[-1]:.1%}"] for row in rows],
        "The first row is the default. The channel score is that of the worst channel; the window score is "
        "the mean error of the whole window, as in Shrestha et al. (2024). The rule sets the threshold from "
        "healthy scores: tail from the rarest of them, MSD at the mean + 3 standard deviations, MAD likewise "
        "from the median, and a fleet rule from all sites' scores.",
    )
    _scores(report, ours)
    with report.figure("The default score and threshold, after encrypted training.", height=2.6) as figure:
        for axes, size in zip(figure.subplots(1, len(SIZES)), SIZES, strict=True):
            figures.confusion_matrix(axes, default.scored.confusion(size, default.threshold), f"K = {size}: ")
    rivals = {"channel score": default, "window score": ours["window", "MSD"]}
    rivals |= {result.method: result for result in experiment.results if result.score == "-"}
    with report.figure("ROC curves, with the area under each.", height=4) as figure:
        for axes, size in zip(figure.subplots(1, len(SIZES)), SIZES, strict=True):
            figures.roc(axes, {name: r.scored.labelled(size) for name, r in rivals.items()}, f"K = {size}")

    report.section("Training")
    figures.losses(report, summary["loss"], "On windows of the tested site that no method trained on.")
    report.table(["method", "CPU seconds"], list(summary["seconds"].items()))
    _example(report, experiment)
    return report


def _scores(report: Report, ours: dict[tuple[str, str], Result]) -> None:
    report.section("Scores")
    with report.figure(
        "Scores of clean and spiked windows, with each rule's threshold.", height=3.3
    ) as figure:
        for axes, score in zip(figure.subplots(1, 2), ("channel", "window"), strict=True):
            scored = ours[score, "MSD"].scored
            groups = {"clean": scored.clean} | {f"K = {size}": scored.spiked[size] for size in SIZES}
            rules = [rule for rule in ("MSD", "MAD", "tail") if (score, rule) in ours]
            figures.distributions(axes, groups, {rule: ours[score, rule].threshold for rule in rules})
            axes.set_title(f"{score} score")


def _example(report: Report, experiment: Experiment) -> None:
    trial = experiment.trial
    times, values = trial.test.times[:_EXAMPLE_ROWS], trial.test.values[:_EXAMPLE_ROWS].copy()
    probes = np.flatnonzero(trial.rows < len(times))
    probes = probes[len(probes) // (2 * _EXAMPLE_SPIKES) :: len(probes) // _EXAMPLE_SPIKES + 1]
    values[trial.rows[probes]] = trial.spiked(SIZES[1])[probes]
    faulty = np.isin(np.arange(len(times)), trial.rows[probes])
    readings = History(times, values)
    result = replay(watching(experiment.model, trial.layout, SETTINGS, trial.sites[0]), readings)
    report.section("Signals")
    report.text(
        f"The first test rows as the daemon would see them, with {len(probes)} spikes of K = {SIZES[1]}."
    )
    figures.signals(
        report, None if experiment.table.times is None else times, readings, trial.layout, result, faulty
    )
