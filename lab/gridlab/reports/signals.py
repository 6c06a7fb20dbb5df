"""Draw long signals quickly, without losing their spikes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

_BUCKETS = 1500  # about the width of a figure in pixels


def as_dates(times: ArrayLike) -> NDArray[np.datetime64]:
    """Epoch seconds in the form that matplotlib labels as dates."""
    return np.round(np.asarray(times, dtype=np.float64) * 1e3).astype("datetime64[ms]")


def plot_signal(axes: Axes, x: NDArray[Any], y: NDArray[Any], **style: Any) -> None:
    """Like `axes.plot`, but of each pixel's worth of points only the lowest and highest are drawn."""
    size = -(-len(y) // _BUCKETS)
    if size > 2:
        buckets = np.pad(y.astype(np.float64), (0, -len(y) % size), constant_values=np.nan).reshape(-1, size)
        missing = np.isnan(buckets)
        lowest = np.where(missing, np.inf, buckets).argmin(axis=1)
        highest = np.where(missing, -np.inf, buckets).argmax(axis=1)
        breaks = missing.argmax(axis=1)  # so that the line is not drawn across what is missing
        kept = np.unique(np.stack([lowest, highest, breaks]) + size * np.arange(len(buckets)))
        kept = kept[kept < len(y)]
        x, y = x[kept], y[kept]
    axes.plot(x, y, **style)
