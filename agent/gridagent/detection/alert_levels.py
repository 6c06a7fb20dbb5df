"""What it takes to open an alert. A threshold marks a reading; waking someone takes more."""

import numpy as np

from gridagent.detection.blame import RELATIVE_SHIFT, RELATIVE_SPIKE, SHIFT, SPIKE, STUCK
from gridagent.detection.layout import Flags, Floats

# What a calm reading takes from the evidence for an alert, to which an anomalous one adds 1 or more.
LEAK = 0.25
# Spikes come one by one, so each says more than another row of the same shift does.
_SPIKE_WEIGHTS = (8.0, 6.0, 4.0, 3.0, 2.0)

# In thresholds. Relations between channels change with the operating point, so they are trusted less.
_MIN_LEVEL = 2.0
_MIN_LEVELS = {
    SPIKE: _MIN_LEVEL,
    RELATIVE_SPIKE: 4.0,
    SHIFT: _MIN_LEVEL,
    RELATIVE_SHIFT: 3.0,
    STUCK: _MIN_LEVEL,
}
_MIN_EVIDENCE, _MAX_EVIDENCE = 64.0, 600.0
# Peaks closer than this many readings are one event.
_EVENT = 64
# How often the history may have reached an alert level, all channels together.
_ALERTS_PER_DAY = 0.25
_HEADROOM = 1.5
# An event that alerted is taken for a fault, and raises no level, until it has come this many times.
_RECURRENCES = 3


def evidence(columns: Floats, threshold: float, spike_weight: float) -> Floats:
    """What each column adds to the evidence for an alert."""
    weights = (columns > threshold).astype(np.float32)
    weights[:, : (RELATIVE_SPIKE + 1) * (columns.shape[1] // len(_MIN_LEVELS))] *= spike_weight
    return weights


def alert_levels(
    columns: Floats, threshold: float, alerted: Flags, interval: float
) -> tuple[Floats, float, float]:
    """What each column must reach to open an alert at once, the evidence at which milder rows do, and what
    a spike adds to that.

    All keep clear of all but the rarest events of the history, so they ask more of a restless device.
    """
    allowed = _ALERTS_PER_DAY * len(columns) * interval / 86_400
    channels = columns.shape[1] // len(_MIN_LEVELS)
    floor = np.repeat(list(_MIN_LEVELS.values()), channels) if channels else _MIN_LEVEL
    levels = np.maximum(_rare_peaks(columns, alerted, allowed / np.sqrt(columns.shape[1])), floor * threshold)
    wrong = np.flatnonzero(columns.max(axis=1) > threshold)

    def needed(spike_weight: float) -> float:
        added = np.full(len(columns), -LEAK)
        added[wrong] = evidence(columns[wrong], threshold, spike_weight).max(axis=1)
        # Lindley's recursion, in closed form: the evidence that `Episodes` would have held at each row.
        balance = np.cumsum(added)
        held = balance - np.minimum(np.minimum.accumulate(balance), 0)
        return float(_rare_peaks(held[:, None], alerted, allowed)[0])

    enough = min(max(needed(1.0), _MIN_EVIDENCE), _MAX_EVIDENCE)
    spike_weight = next((weight for weight in _SPIKE_WEIGHTS if needed(weight) <= enough), 1.0)
    return levels.astype(np.float32), enough, spike_weight


def _rare_peaks(columns: Floats, alerted: Flags, allowed: float) -> Floats:
    starts = np.arange(0, len(columns), _EVENT)
    peaks = np.maximum.reduceat(columns, starts)
    # However long an alert lasted, it was one event.
    suspect = np.logical_or.reduceat(alerted, starts)
    firsts = np.flatnonzero(~(suspect & np.concatenate([[False], suspect[:-1]])))
    peaks, suspect = np.maximum.reduceat(peaks, firsts), suspect[firsts]
    recurring = np.sort(peaks[suspect], axis=0)[: 1 - _RECURRENCES]
    peaks = np.sort(np.concatenate([peaks[~suspect], recurring, 0 * peaks[:1]]), axis=0)
    rare: Floats = peaks[-1 - min(int(allowed), len(peaks) // 2)]
    return _HEADROOM * rare
