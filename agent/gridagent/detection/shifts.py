"""Lasting shifts: a channel's recent mean has jumped from the level that it was keeping, and not come back.

Each view of a channel has a baseline that follows its level once per stride: slowly where the history shows
a steady level, closely where it wanders. That much is drift. A move past the limit is a jump, and is set
aside as an offset while the baseline goes on following the drift. The score stays up until a jump back
cancels the offset, the level is home again, or the view could have wandered that far by itself.
"""

import copy

import msgspec
import numpy as np

from gridagent.core.models.anomaly import WINDOW
from gridagent.detection.layout import Flags, Floats
from gridagent.detection.residuals import Residuals
from gridagent.detection.statistics import given_the_others, robust_deviation, tail_limits
from gridagent.detection.strides import strides

_DEVIATIONS = 4.5
_MAX_DEVIATIONS = 12.0
_TAIL = 0.002
_SCATTER = 3.0  # deviations
_DOUBT = 4.0  # limits from n strides of history are wider by the square of this over n
_RELATIVE = 1.5  # how much wider the limits of relations are
_UNEXPLAINED = 0.1  # the share of a channel's own limit that no relation is trusted to explain
_FAR = 16  # strides over which wandering is measured
_CHANCE = 3.0  # how much more a steady level may seem to move over that span than over one stride
_MIN_GAIN = 0.15
_MIN_WANDER = 0.005
_UNREST_MEMORY = 32  # strides
_UNREST_LIMIT = 5.0  # a limit is at least this many times the mean move of late
_RETURNED = 0.3  # an offset is over when it is down to this share of its peak
_MISMATCH = 0.6  # limits by which a return may miss on top of that: its first and last bits pass for drift
_BYSTANDER = 1.2
_HYSTERESIS = 0.6  # for a channel alone: a relation that only just jumped has more likely bent
_FORGIVEN = 0.004  # limits per stride, however steady the view
_CALM_STRIDES = 2  # a return takes a window to show in full, and its tail is not a new jump
_MIN_PATIENCE = 8
_BOUND = 6.0  # standard deviations of a channel's level over the history
_DAY = 86_400


class ShiftState(msgspec.Struct):
    """One entry per view. Times are stride numbers."""

    stride: float
    level: Floats  # as last seen; NaN while the view is unsettled
    before: Floats  # as seen a stride earlier
    updated: Floats  # when the level was last known
    baseline: Floats
    unrest: Floats
    offset: Floats  # the sum of its jumps
    peak: Floats  # the offset's largest size; 0 where there is none, or the view only leans on the fault
    home: Floats  # the baseline before the offset
    since: Floats
    calm: Floats  # strides without a jump or a high score
    forgiven: Floats  # the last offset that became the new normal: undoing it is no anomaly


class ShiftFit(msgspec.Struct, frozen=True):
    """The views are each channel alone, then given the others, in units of their limits."""

    views: Floats  # [channels, 2 x channels]
    deviations: Floats  # of a stride's move, in the limit
    scatter: Floats  # how far a single reading strays from the level
    gain: Floats  # the share of its distance that a baseline moves per stride
    wander: Floats  # what a stride without news adds to the square of the limit
    bound: Floats  # what the limit widens to at most after a short gap; twice that after one of `span`
    span: float  # strides of history
    patience: float  # strides after which any level is the new normal
    state: ShiftState


def fit_shifts(
    residuals: Residuals, healthy: Flags, least: Floats, interval: float, relearn_after: float
) -> ShiftFit:
    assert residuals.settled is not None
    channels, lag = len(least), 4  # levels are sampled this many times a stride
    usable = residuals.settled & healthy[:, None]
    levels = np.where(usable, residuals.level, np.nan)[:: WINDOW // lag].astype(np.float64)
    moves = levels[lag:] - levels[:-lag]
    views, floor = given_the_others(moves[::2], np.maximum(least / _DEVIATIONS, 0.01))
    seen = np.nan_to_num(levels) @ views
    seen[np.isnan(levels) @ _leaning(views)] = np.nan
    history = np.maximum(np.isfinite(seen).sum(axis=0) / lag, 1)

    # A random walk of variance `walk` per stride, seen through noise, and its steady-state Kalman filter.
    far = int(np.clip(len(seen) // (4 * lag), 2, _FAR))
    near_variance = np.maximum(robust_deviation(seen[lag:] - seen[:-lag]) ** 2, 2 * floor**2)
    far_variance = robust_deviation(seen[lag * far :] - seen[: -lag * far]) ** 2
    walk = np.maximum(far_variance - _CHANCE * near_variance, 0) / (far - 1)
    noise = np.maximum(near_variance - walk, 0.1 * near_variance) / 2
    prior = walk / 2 + np.sqrt(walk**2 / 4 + walk * noise)
    gain = np.maximum(prior / (prior + noise), _MIN_GAIN)
    deviation = np.sqrt(noise / (1 - gain))

    tail = np.minimum(tail_limits(seen[lag:] - seen[:-lag], _TAIL), _MAX_DEVIATIONS * deviation)
    limits = np.maximum(_DEVIATIONS * deviation * (1 + (_DOUBT / history) ** 2), tail)
    # A regression on little history fits it better than it will fit the future. One that explains
    # little is not worth that risk.
    limits[channels:] *= 1 + channels / history[channels:]
    limits[channels:][near_variance[channels:] > near_variance[:channels] / 2] = np.inf
    # Relations bend with the operating point, and the tighter one is, the more of its own limits that makes.
    limits[channels:] = np.hypot(_RELATIVE * limits[channels:], _UNEXPLAINED * limits[:channels])
    limits[history < 3] = np.inf
    deviations = np.nan_to_num(limits / np.sqrt(near_variance), posinf=0.0)
    strays = (residuals.newest - residuals.level)[usable.all(axis=1)][:: WINDOW // lag] @ views
    scatter = (
        _SCATTER * robust_deviation(strays) if len(strays) >= WINDOW else _DEVIATIONS * limits.clip(max=1e9)
    )
    wander = np.maximum(walk / deviation**2, _MIN_WANDER)
    # However long a gap, a level that has kept to a range for far longer is still near that range.
    # A history of less than a day has not shown the range.
    bound, span = np.full(2 * channels, np.inf), max(len(seen) / lag, 1.0)
    for c in np.flatnonzero(np.isfinite(limits[:channels]) & (span * WINDOW * interval >= _DAY)):
        bound[c] = max(_BOUND * np.nanstd(seen[:, c]) / limits[c], 2.0)
    patience = max(relearn_after / interval / WINDOW, _MIN_PATIENCE)
    first = np.array([np.median(c[np.isfinite(c)][:16]) if np.isfinite(c).any() else 0.0 for c in seen.T])
    state = _at_rest(first / limits, float(residuals.times[0]) // (WINDOW * interval))
    return ShiftFit(views / limits, deviations, scatter / limits, gain, wander, bound, span, patience, state)


def _at_rest(baseline: Floats, stride: float) -> ShiftState:
    zero, unknown = np.zeros_like(baseline), np.full_like(baseline, np.nan)
    return ShiftState(
        stride=stride,
        level=unknown,
        before=unknown,
        updated=zero + stride - _FAR,
        baseline=baseline,
        unrest=zero + 0.6 / _UNREST_LIMIT,
        offset=zero,
        peak=zero,
        home=baseline,
        since=zero + stride,
        calm=zero,
        forgiven=zero,
    )


def _leaning(views: Floats) -> Flags:
    """Which channels each view needs."""
    needs: Flags = np.abs(views) > 0.02 * np.abs(views).max(axis=0)
    return needs


class Shifts:
    def __init__(self, fit: ShiftFit, interval: float) -> None:
        self._fit, self._seconds = fit, WINDOW * interval
        self._leaning = _leaning(fit.views).astype(np.float32)
        # Its arrays are replaced and never written to, so they may be shared with the fit.
        self.state = copy.copy(fit.state)
        self._prepare()

    def __call__(self, residuals: Residuals, moving: Flags | None) -> Floats:
        """[rows, 2 x channels], where 1 is the limit. `moving` is false where a channel was lately stuck."""
        seen = residuals.level @ self._fit.views
        if residuals.settled is not None:
            seen[~residuals.settled @ self._leaning > 0] = np.nan
        # A stuck channel has no level. Judged by one, its release would look like a lasting shift.
        stuck = None if moving is None else (~moving @ self._leaning > 0) & np.isfinite(seen)
        if stuck is not None:
            seen[stuck] = np.nan
        scores = np.empty(seen.shape, np.float32)
        for stride, rows in strides(residuals.times, self._seconds):
            if stride != self.state.stride:
                self._advance(stride)
            levels = seen[rows]
            self.state.level = levels[-1]
            score = self._score(levels)
            if self._any_offset:
                if stuck is not None:
                    score = np.where(stuck[rows], self._score(self.state.baseline), score)
                # The mean lags by a window. A reading that is plainly back need not wait for it.
                newest = self._score(residuals.newest[rows] @ self._fit.views)
                score = np.minimum(score, newest + self._fit.scatter * self._weight)
            scores[rows] = score
        return np.fmax(scores, 0, out=scores)

    def rows_behind(self, times: Floats) -> int:
        """How many of `times` lie no later than the stride that the state is in."""
        return int(np.count_nonzero(times // self._seconds <= self.state.stride))

    def accept(self) -> None:
        """Take the levels as they were last seen for normal."""
        state = self.state
        state.baseline = state.home = np.where(np.isfinite(state.level), state.level, state.baseline)
        state.offset = state.peak = np.zeros_like(state.peak)
        self._prepare()

    def _score(self, level: Floats) -> Floats:
        away = np.minimum(np.abs(level - self._rest), np.abs(level - self.state.home))
        score: Floats = away * self._weight - self._allowance
        return score

    def _advance(self, stride: float) -> None:
        fit, state = self._fit, self.state
        known = np.isfinite(state.level)
        move = np.where(known, state.level - state.baseline, 0.0)
        jumped = np.abs(move) * self._weight > 1
        # A jump and its return are events. One that follows another the same way is drift.
        restless = known & (~jumped | (move * state.offset > 0))
        size = np.minimum(np.abs(move), 1 / self._weight) / self._widening
        state.baseline = state.baseline + move * np.where(jumped, 1.0, 1 - (1 - fit.gain) / self._spread)
        state.unrest = state.unrest + restless * (size - state.unrest) / _UNREST_MEMORY
        if self._any_offset or jumped.any():
            self._follow_offsets(move * jumped, jumped)
        else:
            state.home = state.baseline
        state.updated = np.where(known, state.stride, state.updated)
        state.before, state.stride = state.level, stride
        self._prepare()

    def _at_fault(self, jumped: Flags) -> Flags:
        """A fault on one channel moves every view that leans on it. The view that moved most names it."""
        channels = len(jumped) // 2
        moved = np.abs(self.state.level - self.state.before) * self._fit.deviations
        at_fault = jumped & (self.state.peak > 0)
        at_fault[:channels] = jumped[:channels]
        if not at_fault[channels:].any():
            suspect = channels + int(np.fmax(moved * jumped, jumped).argmax()) % channels
            at_fault[suspect] = jumped[suspect]
        return at_fault

    def _follow_offsets(self, jumps: Floats, jumped: Flags) -> None:
        state = self.state
        state.calm = (state.calm + 1) * ((self._score(state.level) <= 1) & ~jumped)
        state.since = np.where(state.peak > 0, state.since, state.stride)
        offset = state.offset + jumps
        peak = np.maximum(state.peak, np.abs(offset) * self._weight * self._at_fault(jumped))
        missed_by = np.abs(offset + state.forgiven) - _RETURNED * np.abs(state.forgiven)
        undone = (offset * state.forgiven < 0) & (missed_by * self._weight < _MISMATCH)
        weary = np.abs(state.stride - state.since) > self._fit.patience
        lasting = (peak > 0) & (state.calm < _CALM_STRIDES) & ~undone & ~weary
        # Bystanders keep count of their jumps, so that they know the way back when it comes.
        kept = lasting | ((peak == 0) & lasting.any())
        remaining = np.where(undone, offset + state.forgiven, offset * (np.abs(offset) > peak / 2))
        state.forgiven = np.where(((peak > 0) | (offset != 0)) > kept, remaining, state.forgiven)
        state.offset, state.peak = offset * kept, peak * lasting
        state.home = np.where(lasting, state.home, state.baseline)

    def _prepare(self) -> None:
        """Work out what holds for the whole of the coming stride."""
        fit, state = self._fit, self.state
        unseen = np.maximum(np.abs(state.stride - state.updated) - 1, 0)
        # A drift that would have passed while the view was watched also passes while it was not.
        wandered = 1 + unseen * fit.wander * (1 + unseen * fit.gain / 3)
        self._spread = np.maximum(wandered, (1 + _MIN_GAIN * unseen) ** 2)
        self._widening = np.minimum(np.sqrt(self._spread), fit.bound * (1 + unseen / fit.span))
        self._weight = 1 / (self._widening * np.maximum(_UNREST_LIMIT * state.unrest, 1))
        self._rest = state.baseline - state.offset * (state.peak > 0)
        self._allowance, self._any_offset = state.peak, bool(state.peak.any())
        if self._any_offset:
            age = np.abs(state.stride - state.since)
            drift = age * _FORGIVEN + np.sqrt(1 + age * fit.wander) - 1
            # The views that lean on a shifted channel will move again when it returns.
            channels = len(state.peak) // 2
            bystander = np.repeat([0.0, _BYSTANDER * state.peak[channels:].max()], channels)
            held = _RETURNED * state.peak + drift
            held[:channels] -= _HYSTERESIS
            self._allowance = np.where(state.peak > 0, held, bystander)
