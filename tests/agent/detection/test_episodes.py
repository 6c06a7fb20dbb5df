import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gridagent.detection.episodes import Episodes, Finding
from support.readings import episodes

NAMES = "abc"
A, B, C = range(3)


def revisions(urgency, cuts=()):
    """A reading is wrong from an urgency of 0.5, and critical from 3."""
    watched = Episodes("meter", "anomaly", calm_rows=20, enough=64, leak=0.25)
    alerts = []
    for times in np.split(np.arange(len(urgency), dtype=float), cuts):
        block = urgency[times.astype(int)]

        def find(row, channels, _is_open, block=block):
            severity = "critical" if block[row, channels[0]] >= 3 else "warning"
            return Finding(severity, tuple(NAMES[channel] for channel in channels), "")

        alerts += watched.feed(times, block >= 0.5, find, block)
    return alerts


def story(*faults):
    urgency = np.zeros((600, 3))
    for rows, channel, level in faults:
        urgency[rows, channel] = level
    return [("".join(a.channels), a.severity, a.start, a.end) for a in episodes(revisions(urgency))]


def test_channels_that_go_wrong_together_share_an_alert_to_its_end():
    assert story((slice(0, 300), A, 2), ([5, 300], B, 1.5)) == [("ab", "warning", 0, 301)]


def test_a_later_fault_has_an_alert_of_its_own_however_mild_and_each_ends_by_itself():
    found = story((slice(0, 300), A, 9), (slice(100, 400), B, 0.6))
    assert found == [("a", "critical", 0, 300), ("b", "warning", 100, 400)]


def test_a_standing_warning_that_leaps_to_critical_gives_way_to_one_new_alert():
    found = story((slice(0, 70), A, 0.6), (slice(70, 200), A, 9), (slice(70, 200), B, 5))
    assert found == [("a", "warning", 0, 70), ("ab", "critical", 70, 200)]


def test_a_warning_that_creeps_up_to_critical_stays_one_alert():
    assert story((slice(0, 300), A, np.linspace(1.1, 4, 300))) == [("a", "critical", 0, 300)]


def test_a_stray_reading_neither_dates_an_alert_nor_takes_its_blame():
    assert story(([98], C, 0.6), (slice(100, 200), A, 2)) == [("a", "warning", 100, 200)]
    ((channels, _, start, _),) = story((slice(0, 200), A, 0.6), ([63], C, 0.7))
    assert (channels, start) == ("a", 0)


@given(st.integers(0, 2**32), st.sets(st.integers(1, 599), max_size=40))
def test_every_alert_opens_once_and_ends_once_however_the_rows_are_cut(seed, cuts):
    random, urgency = np.random.default_rng(seed), np.zeros((600, 3))
    for start in random.integers(450, size=8):
        rows = slice(start, start + random.integers(1, 120), random.choice([1, 1, 3]))
        urgency[rows, random.integers(3)] = random.choice([0.6, 0.9, 1.5, 5])
    whole = revisions(urgency)
    assert sorted(revisions(urgency, sorted(cuts)), key=str) == sorted(whole, key=str)
    for last in episodes(whole):
        own = [alert for alert in whole if alert.id == last.id]
        assert [alert.revision for alert in own] == list(range(1, len(own) + 1))
        assert [alert.end is not None for alert in own] == [False] * (len(own) - 1) + [True]
