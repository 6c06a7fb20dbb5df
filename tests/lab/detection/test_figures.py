import numpy as np
import pytest
from matplotlib.figure import Figure

from gridagent.detection.layout import History, Layout, Signal
from gridlab.detection import figures
from gridlab.detection.replay import Replay
from gridlab.reports.page import Report


@pytest.fixture
def draw(monkeypatch):
    """The axes of the channels, as they were drawn."""
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))

    def signals(times, values, blamed=0):
        layout = Layout(tuple(Signal(f"I{n} [A]", "A") for n in range(values.shape[1])), 1.0)
        score = np.where(np.arange(len(times)) == 5, 2.0, 0.5)
        replay = Replay(score, np.full(len(times), blamed), 1.0, [])
        figures.signals(Report("test"), times, History(times, values), layout, replay)
        return drawn[-1].axes[1:]

    return signals


@pytest.mark.parametrize("rows", [100, 10_000])
def test_a_line_joins_sparse_readings_but_does_not_bridge_a_gap(draw, rows):
    times = np.arange(rows) + rows / 2 * (np.arange(rows) > rows / 2)
    values = np.where(np.arange(rows) % 2, 1.0, np.nan)[:, None]
    (axes,) = draw(times, values)
    assert np.isnan(axes.lines[0].get_ydata()).sum() == 1


def test_a_gap_that_would_fill_the_picture_is_cut_out(draw):
    (axes,) = draw(np.arange(100.0) + 86_400 * (np.arange(100) > 50), np.ones((100, 1)))
    labels = [label.get_text() for label in axes.get_xticklabels()]
    assert (axes.get_xlim(), labels[0], labels[-1]) == ((0, 99), "1970-01-01\n00:00", "1970-01-02\n00:01")


def test_of_many_channels_a_few_are_shown_and_the_blamed_one_is_among_them(draw):
    titles = [axes.get_title("left") for axes in draw(np.arange(20.0), np.ones((20, 60)), blamed=42)]
    assert (len(titles), titles[-1]) == (5, "I42 [A]")
