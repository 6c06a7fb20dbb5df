"""`gridagent detect`: train on some files, then replay another through the daemon's own watch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gridagent.core.console import progress
from gridagent.core.errors import UserError
from gridagent.core.models.anomaly import WINDOW
from gridagent.core.protocol.alerts import Alert
from gridagent.core.protocol.roster import SMALLEST_COHORT
from gridagent.core.tables.options import ReadOptions
from gridagent.core.tables.reader import read_table
from gridagent.core.tables.table import Table
from gridagent.core.tables.writer import Columns
from gridagent.core.times import iso, span
from gridagent.detection.layout import Flags, Floats, History, Indices, Layout
from gridagent.detection.model import DetectorModel
from gridagent.detection.record import BLOCK, Record, rows_used
from gridagent.detection.settings import DetectionSettings
from gridagent.detection.watch import Watch
from gridlab.detection.metrics import Confusion
from gridlab.detection.sites import DEVICE, fault_labels, healthy_part, history_of, layout_of, train_detector

# A row without supply is not put through the network. It gets this many thresholds, to sort with the worst.
SUPPLY_LOST = 100.0
_MAX_PACE = 4.0
_ROWS_PER_WRITE = 1 << 17


@dataclass(frozen=True)
class Replay:
    """One entry per row, in order of time."""

    score: Floats
    channel: Indices
    threshold: float
    alerts: list[Alert]

    @property
    def anomaly(self) -> Flags:
        return self.score > self.threshold


@dataclass(frozen=True)
class Detection:
    table: Table
    layout: Layout
    readings: History  # the input in the layout
    model: DetectorModel
    replay: Replay
    faulty: Flags | None  # by the input's own labels
    losses: list[float]
    sites: Sequence[Path]  # the files trained on
    notes: list[str]

    def columns(self) -> Iterator[Columns]:
        """The result, in the order of the input file. A row that has no time gets no time and no score."""
        replay, times = self.replay, self.table.times
        order = np.insert(np.argsort(self.table.rows), np.array(self.table.untimed, np.intp), -1)
        names, anomaly = np.array([*self.layout.names, ""], dtype=object), replay.anomaly
        for start in range(0, len(order), _ROWS_PER_WRITE):
            rows = order[start : start + _ROWS_PER_WRITE]
            timed = rows >= 0
            flagged = anomaly[rows] & timed
            yield {
                "time": self.table.rows[rows] if times is None else np.where(timed, times[rows], np.nan),
                "score": np.where(timed, replay.score[rows], np.nan),
                "threshold": np.full(len(rows), replay.threshold, np.float32),
                "anomaly": flagged,
                "channel": names[np.where(flagged, replay.channel[rows], -1)].tolist(),
            }

    def moment(self, time: float | None) -> str | int | None:
        """A time as the output gives it: where the input has none, the number of the row."""
        if time is None:
            return None
        row = int(np.searchsorted(self.readings.times, time))
        return row if self.table.times is None else iso(self.table.times[row])

    def summary(self) -> dict[str, Any]:
        alerts = [
            {"kind": a.kind, "severity": a.severity, "start": self.moment(a.start), "end": self.moment(a.end)}
            | {"channels": a.channels, "message": a.message}
            for a in self.replay.alerts
        ]
        return {
            "rows": len(self.table),
            "channels": self.layout.names,
            "sites": len(self.sites),
            "threshold": self.replay.threshold,
            "anomalies": int(self.replay.anomaly.sum()),
            "alerts": alerts,
            "against_labels": None
            if self.faulty is None
            else Confusion.of(self.replay.anomaly, self.faulty).figures(),
            "notes": self.notes,
        }


def detect(
    train: Sequence[Path],
    scored: Path,
    options: ReadOptions,
    settings: DetectionSettings,
    *,
    labels: str | None = None,
    counters: Sequence[str] = (),
    seed: int = 0,
) -> Detection:
    if settings.scope == "fleet" and len(train) < SMALLEST_COHORT:
        raise UserError(f"a fleet-wide threshold needs {SMALLEST_COHORT} sites; give one --train for each")
    tables = [read_table(path, options, keep_repeats=options.repeats is None) for path in train]
    tables = [healthy_part(table.take(~_copies(table)), labels) for table in tables]
    tables = [table.spelled_as(tables[0].channels) for table in tables]
    table = read_table(scored, options, keep_repeats=True).spelled_as(tables[0].channels)
    notes = _notes_of([*tables, table])
    faulty = fault_labels(table, labels)
    if labels and faulty is None:
        raise UserError(f"{table.source} has no column of numbers called {labels!r}; check --labels")
    layout = layout_of(tables[0], counters)
    if len(layout.counters):
        notes.append(
            f"Judged by their rate, as counters: {', '.join(layout.names[c] for c in layout.counters)}."
        )
    histories = [_site(one, layout, settings, notes) for one in tables]
    readings = _input(table, tables[0], layout, histories[0], notes)
    del tables
    with progress("Training", 1.0) as advance:
        model, losses = train_detector(layout, histories, settings, seed=seed, advance=advance)
    with progress("Scoring", len(table)) as advance:
        result = replay(watching(model, layout, settings, histories[0]), readings, _copies(table), advance)
    return Detection(table, layout, readings, model, result, faulty, losses, train, notes)


def watching(model: DetectorModel, layout: Layout, settings: DetectionSettings, before: History) -> Watch:
    watch = Watch(DEVICE, layout, settings)
    watch.set_model(model, History(before.times[-2 * WINDOW :], before.values[-2 * WINDOW :]))
    return watch


def replay(
    watch: Watch,
    readings: History,
    copies: Flags | None = None,
    advance: Callable[[float], None] = lambda rows: None,
) -> Replay:
    """`copies` marks rows that repeat the one before, and share its verdict."""
    score, channel = np.empty(len(readings.times), np.float32), np.empty(len(readings.times), np.intp)
    fed = np.arange(len(score)) if copies is None else np.flatnonzero(~copies)
    alerts: dict[str, Alert] = {}
    for start in range(0, len(fed), BLOCK):
        rows = fed[start : start + BLOCK]
        verdicts = watch.judge(readings.times[rows], readings.values[rows])
        score[rows] = np.where(verdicts.supply_lost, SUPPLY_LOST * watch.threshold, verdicts.score)
        channel[rows] = np.where(verdicts.supply_lost, np.argmax(watch.layout.volts > 0), verdicts.channel)
        alerts |= {alert.id: alert for alert in verdicts.alerts}
        advance(len(rows))
    source = fed[np.searchsorted(fed, np.arange(len(score)), "right") - 1]
    in_order = sorted(alerts.values(), key=lambda alert: alert.start)
    return Replay(score[source], channel[source], watch.threshold, in_order)


def _notes_of(tables: Sequence[Table]) -> list[str]:
    """Each note once, after the files that it holds for."""
    sources: dict[str, dict[str, None]] = {}
    for table in tables:
        for note in table.notes:
            sources.setdefault(note, {})[table.source] = None
    return [f"{', '.join(files)}: {note}" for note, files in sources.items()]


def _copies(table: Table) -> Flags:
    """Rows that an export holds twice."""
    copies = np.zeros(len(table), bool)
    if table.times is not None:
        rows = np.flatnonzero(np.diff(table.times) == 0) + 1
        this, that = table.values[rows], table.values[rows - 1]
        copies[rows] = ((this == that) | (np.isnan(this) & np.isnan(that))).all(axis=1)
    return copies


def _site(table: Table, layout: Layout, settings: DetectionSettings, notes: list[str]) -> History:
    history = history_of(table, layout)
    _note_channels(table, layout, notes)
    if table.interval and not 0.9 < table.interval / layout.interval < 1.1:
        notes.append(f"{table.source}: its rows are {span(table.interval)} apart, unlike the first site's.")
        history = replace(history, times=history.times * (layout.interval / table.interval))
    if len(table) > (rows := rows_used(layout, settings)):
        notes.append(f"{table.source}: trained on its last {rows:,} rows.")
        history = History(history.times[-rows:].copy(), history.values[-rows:].copy())
    if not Record(layout, history, settings, 1).ready:
        raise UserError(
            f"{table.source} has too few readings to train on; it needs {settings.warmup} or more"
        )
    return history


def _input(table: Table, trained: Table, layout: Layout, before: History, notes: list[str]) -> History:
    _note_channels(table, layout, notes)
    if trained.times is None:
        table = replace(table, times=None)
    elif table.interval and len(table) > WINDOW and not 2 / 3 < table.interval / layout.interval < 1.5:
        pace = f"{table.source} has a row every {span(table.interval)}"
        pace += f", and {trained.source} every {span(layout.interval)}"
        if not 1 / _MAX_PACE < table.interval / layout.interval < _MAX_PACE:
            raise UserError(f"{pace}; train on readings taken at the same rate")
        notes.append(f"{pace}; scores are best at the same rate.")
    readings = history_of(table, layout, start=float(before.times[-1]) + layout.interval)
    idle = ~np.isfinite(Record(layout, before, DetectionSettings(), 1).scaling.centre)
    if idle.any():
        notes.append(f"Too few readings to judge by: {', '.join(np.array(layout.names)[idle])}.")
    return readings


def _note_channels(table: Table, layout: Layout, notes: list[str]) -> None:
    if lacking := [name for name in layout.names if name not in table.channels]:
        notes.append(f"{table.source}: lacks {', '.join(lacking)}.")
    if extra := [name for name in table.channels if name not in layout.names]:
        notes.append(f"{table.source}: left out, since the first --train lacks them: {', '.join(extra)}.")
