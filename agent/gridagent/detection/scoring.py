"""Scores blocks of readings: one row at a time in the daemon, thousands at a time offline."""

from dataclasses import dataclass

import msgspec
import numpy as np

from gridagent.core.models.anomaly import WINDOW
from gridagent.core.models.score_summary import Summary
from gridagent.detection.blame import Blame
from gridagent.detection.layout import Floats, Indices, Layout
from gridagent.detection.residuals import Reconstruct, Residuals, reconstruct
from gridagent.detection.settings import ScoreName
from gridagent.detection.shifts import ShiftFit, Shifts
from gridagent.detection.spikes import SpikeFit, Spikes
from gridagent.detection.stuck import Stuck
from gridagent.detection.windows import Rates, Scaling, Settling, Windower

# Rows at a time: few, since the daemon's memory is small.
_CATCH_UP = 256
_SETTLED = 2 * WINDOW


class ChannelFit(msgspec.Struct, frozen=True):
    spikes: SpikeFit
    shifts: ShiftFit
    stuck: Floats


class Calibration(msgspec.Struct, frozen=True):
    """All that belongs to one device. Only the summary ever leaves the site, in an encrypted sum."""

    scaling: Scaling
    usual_volts: float
    fit: ChannelFit | None  # None for the window score
    threshold: float
    alert_levels: Floats  # what each column must reach to open an alert on its own
    enough: float  # the evidence at which milder rows open one
    summary: Summary  # of its healthy scores
    spike_weight: float = 1.0  # what a spike adds to that evidence

    @property
    def score(self) -> ScoreName:
        return "window" if self.fit is None else "channel"


@dataclass(slots=True)
class Scores:
    score: Floats  # NaN for a row with nothing to judge
    channel: Indices  # the channel that is most to blame
    columns: Floats  # the score is the largest of these


class Checks:
    """Every check of every channel, as the columns of one matrix."""

    def __init__(self, fit: ChannelFit, interval: float) -> None:
        self.shifts = Shifts(fit.shifts, interval)
        self.spikes = Spikes(fit.spikes, interval)
        self._stuck, self._settling = Stuck(fit.stuck), Settling(fit.stuck.shape[1])

    def __call__(self, residuals: Residuals) -> Floats:
        stuck = self._stuck(residuals)
        moving = self._settling(stuck > 1) if self._settling.busy or np.count_nonzero(stuck > 1) else None
        return np.concatenate([self.spikes(residuals), self.shifts(residuals, moving), stuck], axis=1)


def window_scores(residuals: Residuals, scaling: Scaling) -> Scores:
    """The mean squared error of the whole window, over the channels that were read."""
    assert residuals.window_error is not None
    judged = np.isfinite(scaling.centre) & np.isfinite(1.0 if residuals.slack is None else residuals.slack)
    errors = np.where(judged, residuals.window_error, 0.0)
    score = errors.sum(axis=1) / np.maximum(judged.sum(axis=-1), 1)
    return Scores(score, errors.argmax(axis=1), score[:, None])


class Scorer:
    """A score depends on its own row and earlier ones only, however the stream is cut into blocks."""

    def __init__(self, layout: Layout, calibration: Calibration, network: Reconstruct) -> None:
        self._network, self._scaling = network, calibration.scaling
        self._rates, self._windower = Rates(layout), Windower(layout, calibration.scaling)
        self._checks = None if calibration.fit is None else Checks(calibration.fit, layout.interval)
        self._known = np.isfinite(calibration.scaling.centre)
        self._blame = Blame(len(self._known))

    def prime(self, times: Floats, values: Floats, healthy_until: float = -np.inf) -> None:
        """Catch up. Rows that calibration saw only fill the window: the slower state has them already.

        If the rows begin later than that, and healthy, the levels have come there unseen but innocently.
        """
        seen = len(times) if self._checks is None else self._checks.shifts.rows_behind(times)
        if seen:
            last = slice(max(seen - _CATCH_UP, 0), seen)
            self._windower(times[last], self._rates(times[last], values[last]))
        elif self._checks and len(times) >= _SETTLED and times[_SETTLED - 1] < healthy_until:
            self(times[:_SETTLED], values[:_SETTLED])
            self._checks.shifts.accept()
            seen = _SETTLED
        for start in range(seen, len(times), _CATCH_UP):
            self(times[start : start + _CATCH_UP], values[start : start + _CATCH_UP])

    def __call__(self, times: Floats, values: Floats) -> Scores:
        windows = self._windower(times, self._rates(times, values))
        residuals = reconstruct(self._network, windows, self._scaling, whole=self._checks is None)
        if self._checks is None:
            scores = window_scores(residuals, self._scaling)
        else:
            columns = self._checks(residuals)
            score = columns.max(axis=1)
            scores = Scores(score, self._blame(score, columns.argmax(axis=1)), columns)
        if windows.slack is not None:
            scores.score[~(np.isfinite(values) & self._known).any(axis=1)] = np.nan
        return scores
