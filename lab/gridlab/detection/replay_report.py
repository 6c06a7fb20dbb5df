"""The report of `gridagent detect`."""

from pathlib import Path

from gridlab.detection import figures
from gridlab.detection.metrics import Confusion
from gridlab.detection.replay import Detection
from gridlab.reports.page import Report

MAX_ALERTS = 200


def replay_report(found: Detection) -> Report:
    replay, table, faulty = found.replay, found.table, found.faulty
    report = Report(
        f"Detection on {Path(table.source).name}",
        f"Trained on {', '.join(path.name for path in found.sites)}. Each row was scored from "
        "itself and earlier rows only, by the code that the daemon runs.",
    )
    counts = {"rows": len(table), "anomalous rows": int(replay.anomaly.sum()), "alerts": len(replay.alerts)}
    report.facts(counts | {"channels": len(found.layout.names)})
    for note in found.notes:
        report.text(note)

    report.section("Signals")
    figures.signals(report, table.times, found.readings, found.layout, replay, faulty)

    if replay.alerts:
        report.section("Alerts")
        rows = [
            [_when(found, a.start), _when(found, a.end), a.severity, ", ".join(a.channels), a.message]
            for a in replay.alerts[:MAX_ALERTS]
        ]
        caption = f"The first {MAX_ALERTS}; --json lists them all." if len(replay.alerts) > MAX_ALERTS else ""
        ends = ["first row", "ended at row"] if table.times is None else ["start, UTC", "end, UTC"]
        report.table([*ends, "severity", "channels", "message"], rows, caption)

    report.section("Scores")
    groups = {"all rows": replay.score}
    if faulty is not None:
        groups = {"labelled healthy": replay.score[~faulty], "labelled faulty": replay.score[faulty]}
    with report.figure("A row is anomalous when its score is above the threshold.", height=2.6) as figure:
        figures.distributions(figure.subplots(), groups, {"threshold": replay.threshold})
    if faulty is not None and faulty.any() and not faulty.all():
        confusion = Confusion.of(replay.anomaly, faulty)
        always = confusion.figures()["f1_always_alarm"]
        caption = f"Row by row against the file's labels. Always alarming would give an F1 of {always:.3f}."
        with report.figure(caption, height=3) as figure:
            left, right = figure.subplots(1, 2)
            figures.confusion_matrix(left, confusion, "")
            figures.roc(right, {"score": (replay.score, faulty)}, "ROC, and the area under it")
    if found.losses:
        report.section("Training")
        figures.losses(
            report, {"fleet": found.losses}, "Of the model that each round started from, over all sites."
        )
    return report


def _when(found: Detection, time: float | None) -> str | int:
    moment = found.moment(time)
    if isinstance(moment, str):
        return moment[:19].replace("T", " ")
    return "still open" if moment is None else moment
