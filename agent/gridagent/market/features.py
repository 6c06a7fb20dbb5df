"""What the forecaster is shown: the site's usual day, and how the last hours and days departed from it.

A forecast is known by its *origin*, the first interval that it covers. Whatever describes a coming interval
is taken from the same time of earlier days, at least 24 hours back, so it is known at any origin that looks
ahead to it. Everything is divided by the site's own spread, so small and large sites teach the same thing.
"""

import copy

import numpy as np
from numpy.typing import NDArray

from gridagent.core.energy.days import DAY, HOUR, Array, local_clock, weekday
from gridagent.core.models.forecast import FEATURES, HOURS
from gridagent.market.metering import Metering

Singles = NDArray[np.float32]
Origins = NDArray[np.int64]

_DAYS = 28
HISTORY_DAYS = _DAYS + 2
"""Older readings have no effect on a forecast."""
_SILENT_DAYS = 2
_LEAST_SPREAD_KW = 0.01
_REACH = 8.0
# The mean yield of PV, as a share of the best of the last two weeks.
_CLEARNESS = 0.8


class Features:
    """`usual` (the net load) and `pv` run a day beyond the readings. A forecast can start where `able`."""

    def __init__(self, metering: Metering) -> None:
        self.metering = metering
        day = self.per_day = metering.per_day
        hour = self.per_hour = day // HOURS
        net = np.append(metering.net, np.full(day, np.nan))
        clock = local_clock(metering.start + metering.interval * np.arange(len(net)), metering.zone)
        self.able = _trailing_sum(np.isfinite(net), _SILENT_DAYS * day) > 0

        earlier, age = _earlier_days(net, day), np.arange(_DAYS)
        level = _trailing_mean(net, 14 * day)
        days = [0.5 ** (age / 7), age == 0, 0.5 ** (age / 1.5), age < 7, age < _DAYS, age % 7 == 6]
        means = _weighted(earlier, np.array(days))
        self._unprecedented = np.isnan(means[0])
        self.usual = usual = _or(means[0], _day_before(level, day))
        spread = np.sqrt(np.maximum(_trailing_mean(net**2, 14 * day) - level**2, 0))
        self.spread = np.maximum(spread, 0.1 * np.abs(level) + _LEAST_SPREAD_KW)

        lowest, median, highest = _order(earlier[:14], usual)
        sun = _clear_sky(lowest, clock, day)
        self.pv = _CLEARNESS * sun
        if metering.pv is not None:
            metered = _earlier_days(np.append(metering.pv, np.full(day, np.nan)), day)
            self.pv = np.maximum(_or(_weighted(metered, 0.5 ** (age / 3)), self.pv), 0)

        others = [*_or(means[1:], usual), lowest, median, highest]
        self._ahead = _hourly([usual, sun, *(other - usual for other in others)], hour)
        turn = 2 * np.pi * (clock % DAY) / DAY
        self._calendar = np.column_stack([np.sin(turn), np.cos(turn), weekday(clock) >= 5]).astype(np.float32)

        surprise = net - usual
        lately = [_trailing_mean(surprise, span) for span in (1, 2 * hour, 6 * hour, day)]
        self._lately = (np.column_stack(lately) / self.spread[:, None]).astype(np.float32)
        self._clouds = np.column_stack(
            [self._cloudiness(surprise, sun, span) for span in (hour, 4 * hour, day)]
        )
        self._level = level

    def before(self, index: int) -> "Features":
        """Of the readings before this interval. No forecast sees later ones, so the arrays can be shared."""
        earlier = copy.copy(self)
        earlier.metering = self.metering.before(index)
        return earlier

    def inputs(self, origins: Origins) -> Singles:
        """[origins, hours, features]"""
        hours = origins[:, None] + self.per_hour * np.arange(HOURS)
        lead = np.arange(HOURS, dtype=np.float32)
        ahead = self._ahead[hours] / self.spread[origins, None, None].astype(np.float32)
        inputs = np.empty((len(origins), HOURS, FEATURES), np.float32)
        inputs[..., :10] = ahead
        inputs[..., 0] -= (self._level[origins] / self.spread[origins])[:, None]
        inputs[..., 10:13] = self._calendar[hours]
        inputs[..., 13:17] = self._lately[origins, None]
        inputs[..., 17:20] = (
            self._clouds[origins, None] * ahead[..., 1:2] * np.exp(-lead[:, None] / [2, 6, 48])
        )
        inputs[..., 20:22] = np.exp(-lead[:, None] / [1, 8])
        inputs[..., 22:24] = inputs[..., 13:15] * np.exp(-lead[:, None] / [1, 3])
        # Habits wander by an hour, so each hour also sees its neighbours on the usual and the last days.
        inputs[..., 24:27] = np.roll(inputs[..., [0, 2, 3]], 1, axis=1)
        inputs[..., 27:30] = np.roll(inputs[..., [0, 2, 3]], -1, axis=1)
        return np.clip(inputs, -_REACH, _REACH, out=inputs)

    def covered(self, origins: Origins) -> Origins:
        """[origins, intervals]: what each forecast covers."""
        return origins[:, None] + np.arange(self.per_day)

    def usual_day(self, origins: Origins) -> Array:
        """[origins, intervals]. A time of day that has never been metered takes the mean so far."""
        covered = self.covered(origins)
        return np.where(self._unprecedented[covered], self._level[origins, None], self.usual[covered])

    def _cloudiness(self, surprise: Array, sun: Array, span: int) -> Singles:
        """The share of a clear sky's PV that was lacking, shrunk to zero where there was little sun."""
        sun = np.where(np.isfinite(surprise), sun, 0)
        doubt = 0.5 * self.per_hour * self.spread**2
        share: Array = _trailing_sum(np.nan_to_num(surprise) * sun, span) / (
            _trailing_sum(sun**2, span) + doubt
        )
        return share.astype(np.float32)


def _earlier_days(values: Array, day: int) -> Array:
    """Row k holds the values of k + 1 days before."""
    padded = np.append(np.full(_DAYS * day, np.nan), values)
    return np.stack([padded[(_DAYS - back) * day :][: len(values)] for back in range(1, _DAYS + 1)])


def _day_before(level: Array, day: int) -> Array:
    """What the earliest origin that covers each interval knows."""
    return np.append(np.zeros(day - 1), level[: 1 - day])


def _weighted(earlier: Array, weights: Array) -> Array:
    """For each row of weights, the mean over the days that are known; NaN where it weights none of them."""
    known = np.isfinite(earlier)
    with np.errstate(invalid="ignore"):
        return weights @ np.where(known, earlier, 0) / (weights @ known.astype(np.float64))


def _or(values: Array, otherwise: Array) -> Array:
    return np.where(np.isnan(values), otherwise, values)


def _order(earlier: Array, otherwise: Array) -> Array:
    """The lowest, the median and the highest."""
    ordered, count = np.sort(earlier, axis=0), np.isfinite(earlier).sum(axis=0)
    ranks = np.stack([0 * count, (count - 1) // 2, count // 2, count - 1])
    lowest, below, above, highest = np.take_along_axis(ordered, ranks, axis=0)
    return np.where(count > 0, [lowest, (below + above) / 2, highest], otherwise)


def _clear_sky(lowest: Array, clock: Array, day: int) -> Array:
    """PV on a clear day: how far the lowest net load of two weeks dips below the lowest at night.

    Night is where that lowest load is no export, in case the clock is not the sun's.
    """
    night = (np.abs(clock % DAY - 12.5 * HOUR) > 8 * HOUR) & (lowest >= 0)
    standby = _trailing_mean(np.where(night, lowest, np.nan), day)
    return np.maximum(standby - lowest, 0)


def _trailing_sum(values: NDArray[np.float64 | np.bool_], span: int) -> Array:
    """Over the `span` intervals before each."""
    total = np.cumulative_sum(values, include_initial=True, dtype=np.float64)[:-1]
    return total - total[np.maximum(np.arange(len(total)) - span, 0)]


def _trailing_mean(values: Array, span: int) -> Array:
    return _trailing_sum(np.nan_to_num(values), span) / np.maximum(
        _trailing_sum(np.isfinite(values), span), 1
    )


def _hourly(columns: list[Array], per_hour: int) -> Singles:
    """Means over the hour that starts with each interval."""
    means = [np.convolve(column, np.full(per_hour, 1 / per_hour), "valid") for column in columns]
    return np.stack(means, axis=1, dtype=np.float32)
