"""From a block's scores to what `Episodes` asks: which channels are wrong, how urgently, and in what way."""

import numpy as np

from gridagent.core.protocol.alerts import Severity
from gridagent.detection.alert_levels import evidence
from gridagent.detection.blame import RELATIVE_SHIFT, RELATIVE_SPIKE, SHIFT, SPIKE, STUCK
from gridagent.detection.episodes import Finding
from gridagent.detection.layout import Floats, Indices
from gridagent.detection.scoring import Scores

_CRITICAL = 3.0  # alert levels
_ALSO = 2.0  # thresholds that a further channel must pass to be named
_WORDS = {
    SPIKE: "changed suddenly",
    RELATIVE_SPIKE: "changed suddenly",
    SHIFT: "has shifted from its usual level",
    RELATIVE_SHIFT: "has shifted against the other channels",
    STUCK: "is stuck",
}
_RELATIVE = [RELATIVE_SPIKE, RELATIVE_SHIFT]


class Findings:
    """`weights` and `urgency` are [rows, channels]. The window score is one channel, whichever it blames."""

    def __init__(
        self, names: tuple[str, ...], scores: Scores, threshold: float, levels: Floats, spike_weight: float
    ) -> None:
        self._names, self._scores, self._threshold = names, scores, threshold
        self._whole = len(levels) == 1
        self.weights, self.urgency = np.zeros((2, len(scores.score), 1 if self._whole else len(names)), "f")
        if len(rows := np.flatnonzero(scores.score > threshold)):
            columns, blamed = scores.columns[rows], scores.channel[rows]
            self.weights[rows] = self._by_check(evidence(columns, threshold, spike_weight), blamed).max(
                axis=1
            )
            self.urgency[rows] = self._by_check(columns / levels, blamed).max(axis=1)

    def __call__(self, row: int, channels: list[int], is_open: bool) -> Finding:
        first, others = int(self._scores.channel[row]), []
        score, what = float(self._scores.score[row]), "is unlike its history"
        if not self._whole:
            (checks,) = self._by_check(self._scores.columns[row, None], self._scores.channel[row, None])
            sizes = checks.max(axis=0)
            first, *others = sorted(channels, key=lambda channel: (channel != first, -sizes[channel]))
            others = [channel for channel in others if sizes[channel] > _ALSO * self._threshold]
            score, what = float(sizes[first]), _WORDS[int(checks[:, first].argmax())]
        names = tuple(self._names[channel] for channel in (first, *others))
        severity: Severity = "critical" if self.urgency[row, channels[0]] >= _CRITICAL else "warning"
        faint = is_open and score < _ALSO * self._threshold
        return Finding(severity, () if faint else names, f"{names[0]} {what}", score, self._threshold)

    def _by_check(self, columns: Floats, blamed: Indices) -> Floats:
        """[rows, checks, channels]."""
        if self._whole:
            return columns[:, None]
        checks = columns.reshape(len(columns), len(_WORDS), -1).copy()
        # A fault on one channel shows in the others' relative checks too, so all count for the one blamed.
        is_blamed = np.arange(len(self._names)) == blamed[:, None, None]
        checks[:, _RELATIVE] = checks[:, _RELATIVE].max(axis=2, keepdims=True) * is_blamed
        return checks
