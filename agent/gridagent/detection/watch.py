"""Everything that can raise an alert about one device. Alerts leave the site, so none holds a reading."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gridagent.core.protocol.alerts import Alert
from gridagent.detection.alert_levels import LEAK
from gridagent.detection.episodes import Episodes, Finding
from gridagent.detection.findings import Findings
from gridagent.detection.layout import Flags, Floats, History, Indices, Layout
from gridagent.detection.model import DetectorModel
from gridagent.detection.scoring import Calibration, Scorer, Scores
from gridagent.detection.settings import DetectionSettings
from gridagent.detection.supply import Supply

_CALM_AFTER_ANOMALY = 20
_FAULTY_ROWS = 3
_CALM_AFTER_LIMIT = 5
_CALM_AFTER_OUTAGE = 3


@dataclass(slots=True)
class Verdicts:
    """One entry per row fed. The score is NaN where there is no model, no reading or no supply."""

    score: Floats
    channel: Indices
    supply_lost: Flags
    alerts: list[Alert]


class Watch:
    """Silence, a lost supply and fixed limits are watched from the first row; anomalies need a model."""

    def __init__(
        self, device: str, layout: Layout, settings: DetectionSettings, open_alerts: Iterable[Alert] = ()
    ) -> None:
        self.device, self.layout, self.readings = device, layout, 0
        self.threshold = np.nan
        self._settings = settings
        self._supply = Supply(layout)
        self._low = np.array([-np.inf if s.min is None else s.min for s in layout.signals])
        self._high = np.array([np.inf if s.max is None else s.max for s in layout.signals])
        self._limited = bool(np.isfinite([self._low, self._high]).any())
        self._scorer: Scorer | None = None
        self._alert_levels: Floats = np.zeros(0)
        self._spike_weight = 1.0
        self._episodes = {
            "silent": Episodes(device, "silent", calm_rows=_CALM_AFTER_OUTAGE, enough=settings.silent_after),
            "supply": Episodes(device, "supply", calm_rows=_CALM_AFTER_OUTAGE),
            "limit": Episodes(device, "limit", calm_rows=_CALM_AFTER_LIMIT),
            "fault": Episodes(device, "fault", calm_rows=_CALM_AFTER_LIMIT, enough=_FAULTY_ROWS),
            "anomaly": Episodes(device, "anomaly", calm_rows=_CALM_AFTER_ANOMALY, leak=LEAK),
        }
        open_alerts = list(open_alerts)
        for episodes in self._episodes.values():
            episodes.resume(open_alerts, layout.names)

    @property
    def scoring(self) -> bool:
        return self._scorer is not None

    @property
    def warmup(self) -> float:
        """The share of the readings needed for a first model."""
        return 1.0 if self.scoring else min(self.readings / self._settings.warmup, 1.0)

    @property
    def active(self) -> list[Alert]:
        return [alert for episodes in self._episodes.values() for alert in episodes.open]

    def set_model(self, model: DetectorModel, recent: History | None = None) -> None:
        """A model with no calibration for this device and layout changes nothing.

        `recent` readings end where the next `feed` begins, and raise no alert. They fill the first window;
        and if they reach back to before an open alert, the detector learns from them what will end it.
        """
        calibration: Calibration | None = model.devices.get(self.device)
        if calibration is None or not model.fits(self.layout):
            return
        self._supply = Supply(self.layout, calibration.usual_volts)
        self._scorer = Scorer(self.layout, calibration, model.network)
        self.threshold = calibration.threshold * self._settings.margin
        self._alert_levels = np.maximum(calibration.alert_levels * self._settings.margin, self.threshold)
        self._episodes["anomaly"].enough, self._spike_weight = calibration.enough, calibration.spike_weight
        if recent is not None:
            live = np.isfinite(recent.values).any(axis=1) & ~self._supply.lost(recent.values)
            if live.any():
                first_alert = min((alert.start for alert in self._episodes["anomaly"].open), default=np.inf)
                self._scorer.prime(recent.times[live], recent.values[live], first_alert)

    def feed(self, times: Floats, values: Floats) -> list[Alert]:
        """Rows in order of time; a poll that failed is a row of NaN. Returns the new revisions of alerts."""
        return self.judge(times, values).alerts

    def judge(self, times: Floats, values: Floats) -> Verdicts:
        times, values = np.asarray(times, np.float64), np.asarray(values, np.float64)
        heard, lost = np.logical_or.reduce(np.isfinite(values), axis=1), self._supply.lost(values)
        live = heard > lost
        count = int(np.count_nonzero(live))
        self.readings += count
        alerts: list[Alert] = []
        if count < len(times) or self._episodes["silent"].busy or self._episodes["supply"].busy:
            alerts += self._outages(times, heard, lost)
        if count == len(times):
            score, channel = self._live(times, values, alerts)
        else:
            score, channel = np.full(len(times), np.nan), np.zeros(len(times), np.intp)
            score[live], channel[live] = self._live(times[live], values[live], alerts)
        return Verdicts(score, channel, lost, alerts)

    def _outages(self, times: Floats, heard: Flags, lost: Flags) -> list[Alert]:
        silent = Finding("warning", (), f"no reading for {self._settings.silent_after} polls in a row")
        voltages = tuple(self.layout.names[column] for column in self._supply.columns)
        dead = Finding("critical", voltages, "the supply is lost: every voltage is near zero")
        alerts = self._episodes["silent"].feed(times, ~heard[:, None], lambda *_: silent)
        return alerts + self._episodes["supply"].feed(times[heard], lost[heard, None], lambda *_: dead)

    def _live(self, times: Floats, values: Floats, alerts: list[Alert]) -> tuple[Floats, Indices]:
        """Rows from a device that answers and has its supply. During an outage other episodes stand still."""
        if self._limited or self._episodes["limit"].busy:
            alerts += self._limits(times, values)
        if self._scorer is None or not len(times):
            return np.full(len(times), np.nan), np.zeros(len(times), np.intp)
        scores = self._scorer(times, values)
        calm = np.count_nonzero(scores.score <= self.threshold)
        if calm < len(times) or self._episodes["anomaly"].busy or self._episodes["fault"].busy:
            alerts += self._anomalies(times, scores)
        return scores.score, scores.channel

    def _limits(self, times: Floats, values: Floats) -> list[Alert]:
        outside = (values < self._low) | (values > self._high)
        if not self._episodes["limit"].busy and not np.count_nonzero(outside):
            return []

        def find(row: int, columns: list[int], _is_open: bool) -> Finding:
            first = columns[0]
            below = values[row, first] < self._low[first]
            side, limit = ("below", self._low[first]) if below else ("above", self._high[first])
            signal = self.layout.signals[first]
            message = f"{signal.name} is {side} its limit of {limit:g} {signal.unit}".strip()
            return Finding(
                "critical", tuple(self.layout.names[c] for c in columns), message, None, float(limit)
            )

        return self._episodes["limit"].feed(times, outside, find)

    def _anomalies(self, times: Floats, scores: Scores) -> list[Alert]:
        fault = Finding("warning", (), "readings arrive but give no score; the detector needs retraining")
        alerts = self._episodes["fault"].feed(times, ~np.isfinite(scores.score[:, None]), lambda *_: fault)
        found = Findings(self.layout.names, scores, self.threshold, self._alert_levels, self._spike_weight)
        return alerts + self._episodes["anomaly"].feed(times, found.weights, found, found.urgency)
