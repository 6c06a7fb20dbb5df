"""The pictures that both reports use."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import NDArray

from gridagent.core.tables.names import unit_in
from gridagent.core.times import iso
from gridagent.detection.layout import Flags, Floats, History, Indices, Layout
from gridagent.detection.record import LARGEST
from gridlab.detection.metrics import Confusion
from gridlab.detection.replay import Replay
from gridlab.reports.page import BLUE, GREY, ORANGE, RED, Report
from gridlab.reports.signals import as_dates, plot_signal

MAX_SIGNALS = 14
_FEW_SIGNALS = 5
_MAX_LONE_DOTS = 300
_COLUMNS = 1500  # of pixels


def signals(
    report: Report,
    times: Floats | None,
    readings: History,
    layout: Layout,
    replay: Replay,
    faulty: Flags | None = None,
) -> None:
    """The score and the channels, over `times` or else over the rows."""
    anomaly, names, shown = replay.anomaly, layout.names, _worth_showing(layout, replay)
    gaps = np.empty(0, np.intp) if times is None else _gaps_to_cut(times)
    x = np.arange(len(anomaly)) if times is None or len(gaps) else as_dates(times)
    alerting = np.zeros(len(x), bool)
    for alert in replay.alerts:
        first, last = np.searchsorted(
            readings.times, [alert.start, np.inf if alert.end is None else alert.end]
        )
        alerting[first : max(last, first + 1)] = True
    caption = "Alerts are shaded orange." if replay.alerts else "There was no alert."
    if anomaly.any():
        caption += " A red dot is an anomalous reading, on the channel that was blamed."
    if (lone := np.count_nonzero(anomaly & ~alerting)) > _MAX_LONE_DOTS:
        anomaly = anomaly & alerting
        caption += f" The {lone:,} that belong to no alert have no dot."
    if faulty is not None:
        caption += " Grey bars mark the labelled faults."
    if len(shown) < len(names):
        caption += f" Of the {len(names)} channels, {len(shown)} are shown; those most blamed are among them."
    if len(gaps):
        caption += " Long gaps in the readings are cut out, at the dotted lines."
    with report.figure(caption, height=1.7 + 0.95 * len(shown)) as figure:
        top, *rest = figure.subplots(len(shown) + 1, sharex=True, height_ratios=[1.5] + [1] * len(shown))
        plot_signal(
            top, *_with_breaks(x, np.maximum(replay.score, replay.threshold / 30)), color=GREY, linewidth=0.6
        )
        top.axhline(replay.threshold, color=RED, linestyle="--", linewidth=0.9)
        top.set(yscale="log", title="score, and its threshold")
        _plain_numbers(top.yaxis)
        if faulty is not None:
            _shade(top, x, faulty, "black", 0.92)
        for axes, channel in zip(rest, shown, strict=True):
            signal, values = layout.signals[channel], readings.values[:, channel].clip(-LARGEST, LARGEST)
            plot_signal(axes, *_with_breaks(x, values), color=BLUE, linewidth=0.6)
            marked = np.flatnonzero(anomaly & (replay.channel == channel))
            marked = marked[:: len(marked) // _COLUMNS + 1]
            axes.plot(x[marked], values[marked], ".", color=RED, markersize=3)
            unit = f" ({signal.unit})" if signal.unit and signal.unit != unit_in(signal.name) else ""
            axes.set_title(signal.name[:80] + unit, fontsize=9, pad=2)
        for axes in (top, *rest):
            _shade(axes, x, alerting, ORANGE, 0.0)
            axes.margins(x=0)
            for row in gaps:
                axes.axvline(row - 0.5, color="black", linestyle=":", linewidth=0.9)
        rest[-1].set_xlabel("row" if times is None else "UTC")
        if times is not None and len(gaps):
            rows = np.linspace(0, len(times) - 1, 7).astype(int)
            rest[-1].set_xticks(rows, [iso(time)[:16].replace("T", "\n") for time in times[rows].tolist()])


def _worth_showing(layout: Layout, replay: Replay) -> list[int]:
    """All channels if they fit. Else those that alerted, then those most often blamed."""
    everything = range(len(layout.names))
    if len(everything) <= MAX_SIGNALS:
        return list(everything)
    alerted = {name for alert in replay.alerts for name in alert.channels}
    blamed = Counter(replay.channel[replay.anomaly].tolist())
    ranked = sorted(everything, key=lambda channel: (layout.names[channel] not in alerted, -blamed[channel]))
    return sorted(ranked[: min(max(len(alerted), _FEW_SIGNALS), MAX_SIGNALS)])


def _gaps_to_cut(times: Floats) -> Indices:
    """The rows after long gaps, if those would take most of the picture."""
    steps = np.diff(times)
    long = _is_gap(steps)
    return np.flatnonzero(long & (steps[long].sum() > steps.sum() / 2)) + 1


def _is_gap(steps: Floats) -> Flags:
    usual = np.median(steps[steps > 0]) if steps.any() else 0.0
    return np.asarray(steps > max(10 * usual, steps.sum() / 300))


def _with_breaks(x: NDArray[Any], y: Floats) -> tuple[NDArray[Any], Floats]:
    """A line that joins a channel's readings, however seldom they come, but does not bridge a gap."""
    read = ~np.isnan(y)
    x, y = x[read], y[read]
    after = np.flatnonzero(_is_gap(np.diff(x).astype(np.float64))) + 1
    return np.insert(x, after, x[after]), np.insert(y, after, np.nan)


def _plain_numbers(axis: Axis) -> None:
    """A logarithmic axis labels itself in TeX, which reports show as text."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=8))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _shade(axes: Axes, x: NDArray[Any], rows: Flags, colour: str, bottom: float) -> None:
    """Every marked stretch is at least a pixel wide, and there are never more than fit."""
    starts = np.arange(0, len(rows), len(rows) // _COLUMNS + 1)
    marked = np.logical_or.reduceat(rows, starts)
    marked[1:] |= marked[:-1].copy()
    transform = axes.get_xaxis_transform()
    axes.fill_between(
        x[starts], bottom, 1, where=marked, color=colour, alpha=0.3, lw=0.5, transform=transform
    )


def distributions(axes: Axes, groups: Mapping[str, Floats], lines: Mapping[str, float]) -> None:
    """Histograms of scores on a logarithmic axis, with thresholds."""
    everything = np.concatenate(
        [scores[np.isfinite(scores)] for scores in groups.values()] + [[*lines.values()]]
    )
    low = min(float(np.quantile(everything[everything > 0], 0.002)), *lines.values()) / 1.2
    edges = np.geomspace(low, 1.2 * everything.max(), 70)
    for name, scores in groups.items():
        counts, _ = np.histogram(np.maximum(scores[np.isfinite(scores)], low), edges)
        outline = axes.stairs(counts, edges, label=name, linewidth=1.1)
        axes.stairs(counts, edges, fill=True, alpha=0.15, color=outline.get_edgecolor())
    for (name, line), style in zip(lines.items(), ("--", ":", "-."), strict=False):
        axes.axvline(line, color="black", linestyle=style, linewidth=0.9, label=name)
    axes.set(xscale="log", xlabel="score", ylabel="rows")
    axes.set_ylim(bottom=0)
    _plain_numbers(axes.xaxis)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), fontsize=8, ncols=4)


def confusion_matrix(axes: Axes, counts: Confusion, title: str) -> None:
    cells = np.array([[counts.quiet, counts.false], [counts.missed, counts.caught]])
    shares = cells / np.maximum(cells.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(cells):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    axes.set_xticks([0, 1], ["passed", "flagged"])
    axes.set_yticks([0, 1], ["healthy", "faulty"])
    axes.set_title(f"{title}F1 {counts.f1:.3f}")
    axes.grid(False)


def roc(axes: Axes, curves: Mapping[str, tuple[Floats, Flags]], title: str) -> None:
    from sklearn.metrics import auc, roc_curve

    for name, (scores, faulty) in curves.items():
        false, caught, _ = roc_curve(faulty, np.nan_to_num(scores))
        axes.plot(false, caught, label=f"{name} ({auc(false, caught):.3f})")
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=0.8)
    axes.set(xlabel="false alarms", ylabel="caught", title=title)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), fontsize=8)


def losses(report: Report, curves: Mapping[str, Sequence[float]], caption: str) -> None:
    with report.figure(caption, height=2.8) as figure:
        axes = figure.subplots()
        for (name, curve), style in zip(curves.items(), ("-", "--", "-", "-"), strict=False):
            axes.plot(np.arange(1, len(curve) + 1), curve, style, marker=".", markersize=3, label=name)
        axes.set(xlabel="round", ylabel="held-out loss")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.legend()
