"""Fits a device's own limits and thresholds around a given network."""

import numpy as np
from msgspec.structs import replace

from gridagent.core.models.score_summary import Thresholds, summarise, thresholds
from gridagent.detection.alert_levels import alert_levels
from gridagent.detection.layout import Floats
from gridagent.detection.record import BLOCK, Record, touched
from gridagent.detection.residuals import Reconstruct, Residuals
from gridagent.detection.scoring import Calibration, ChannelFit, Checks, window_scores
from gridagent.detection.settings import DetectionSettings
from gridagent.detection.shifts import fit_shifts
from gridagent.detection.spikes import fit_spikes
from gridagent.detection.stuck import fit_stuck

_WINDOW_TAIL = 0.005


def calibrate(
    record: Record, network: Reconstruct, settings: DetectionSettings, fleet: Thresholds | None = None
) -> Calibration:
    """Until the `fleet` has announced its thresholds, a device that wants them uses its own."""
    residuals = record.residuals(network, whole=settings.score == "window")
    if settings.score == "window":
        fit, columns = None, window_scores(residuals, record.scaling).columns
    else:
        fit, columns = _fit_channels(record, residuals, settings.relearn_after)
    scores = columns.max(axis=1)[~touched(record.alerted)]
    summary = summarise(scores)
    if settings.rule == "tail":
        # The channel score is measured in limits that hold this rule already.
        threshold = 1.0 if fit else max(float(np.quantile(scores, 1 - _WINDOW_TAIL)), 1e-9)
    else:
        threshold = getattr(
            fleet if fleet and settings.scope == "fleet" else thresholds(summary), settings.rule
        )
    levels, enough, weight = alert_levels(columns, threshold, record.alerted, record.layout.interval)
    return Calibration(record.scaling, record.usual_volts, fit, threshold, levels, enough, summary, weight)


def _fit_channels(record: Record, residuals: Residuals, relearn_after: float) -> tuple[ChannelFit, Floats]:
    """The fit, with its slow state as the history leaves it, and the history's columns under it."""
    healthy, quantum, interval = ~touched(record.alerted), record.scaling.quantum, record.layout.interval
    # Half a count is no shift where a channel flickers between counts. An idle one moves by whole counts.
    least_shift = quantum * np.where(record.scaling.idle, 1.5, 0.5)
    fit = ChannelFit(
        fit_spikes(residuals, healthy, record.training, quantum),
        fit_shifts(residuals, healthy, least_shift, interval, relearn_after),
        fit_stuck(residuals, healthy),
    )
    checks = Checks(fit, interval)
    columns = np.concatenate([checks(residuals[i : i + BLOCK]) for i in range(0, len(healthy), BLOCK)])
    spikes, shifts = (
        replace(fit.spikes, unrest=checks.spikes.unrest),
        replace(fit.shifts, state=checks.shifts.state),
    )
    return ChannelFit(spikes, shifts, fit.stuck), columns
