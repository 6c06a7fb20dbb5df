import re

import numpy as np

from gridagent.detection.layout import Layout, Signal
from gridagent.detection.supply import Supply, usual_volts
from gridagent.detection.watch import Watch
from support.readings import (
    LAYOUT,
    PRESSURE,
    SETTINGS,
    V1,
    V2,
    episodes,
    future,
    model,
    model_for,
    past,
    watch,
)


def cold():
    return Watch("meter", LAYOUT, SETTINGS)


def test_a_limit_alerts_from_the_first_poll():
    times, values = future(1)
    values[0, V1] = 261
    (alert,) = cold().feed(times, values)
    assert (alert.kind, alert.channels, alert.message) == ("limit", ("v1",), "v1 is above its limit of 260 V")


def test_a_reading_that_hovers_at_its_limit_is_one_episode():
    times, values = future(100)
    values[10:60:3, V1] = 260.1
    alerts = cold().feed(times, values)
    assert [(a.revision, a.start, a.end) for a in alerts] == [(1, times[10], None), (2, times[10], times[59])]


def test_a_standing_breach_hides_none_on_another_channel_even_across_a_restart():
    layout = Layout((Signal("a", max=1.0), Signal("b", max=1.0)), 1.0)
    times, values = np.arange(400.0), np.zeros((400, 2))
    values[10:250, 0], values[100:300, 1] = 2, 2
    before = Watch("meter", layout, SETTINGS)
    alerts = before.feed(times[:200], values[:200])
    alerts += Watch("meter", layout, SETTINGS, before.active).feed(times[200:], values[200:])
    assert [(a.channels, a.start, a.end) for a in episodes(alerts)] == [(("a",), 10, 250), (("b",), 100, 300)]


def test_silence_alerts_after_three_polls_in_a_row_and_dates_from_the_first():
    times, values = future(40)
    values[[3, 4, 6, 7, *range(20, 30)]] = np.nan
    (alert,) = episodes(cold().feed(times, values))
    assert (alert.kind, alert.start, alert.end) == ("silent", times[20], times[30])


def test_a_lost_supply_alerts_from_the_first_poll():
    (alert,) = cold().feed([0.0], [[0.0, 0.2, 0.0, 5.0, 12.5, 7.0]])
    assert (alert.kind, alert.severity, alert.channels) == ("supply", "critical", ("v1", "v2"))


def test_an_outage_is_one_alert_and_not_also_an_anomaly():
    times, values = future(300)
    values[100:200, [V1, V2]] = 4.0
    found = watch().judge(times, values)
    assert [(a.kind, a.start, a.end) for a in episodes(found.alerts)] == [("supply", times[100], times[200])]
    assert np.isnan(found.score[100:200]).all()


def test_one_lost_phase_is_an_anomaly():
    times, values = future(120)
    values[100:, V2] = 0
    (alert,) = episodes(watch().feed(times, values))
    assert (alert.kind, alert.severity, alert.channels) == ("anomaly", "critical", ("v2",))


def test_outages_in_the_history_are_not_learned():
    history = past()
    history.values[400:900] = 0
    centre = model_for(history).devices["meter"].scaling.centre
    assert abs(centre[V1] - 230) < 5


def test_a_signal_voltage_is_no_supply():
    layout, values = Layout((Signal("probe", "V"),), 1.0), np.linspace(0, 10, 50)[:, None]
    assert not Supply(layout, usual_volts(layout, values)).lost(values).any()


def test_warm_up_counts_only_polls_with_a_reading():
    times, values = future(50)
    values[:10] = np.nan
    warming = cold()
    warming.feed(times, values)
    assert (warming.warmup, warming.scoring) == (0.4, False)
    warming.set_model(model())
    assert (warming.warmup, warming.scoring) == (1.0, True)


def test_a_model_for_another_device_or_rate_is_not_used():
    for other in (Watch("other", LAYOUT, SETTINGS), Watch("meter", Layout(LAYOUT.signals, 5.0), SETTINGS)):
        other.set_model(model())
        assert not other.scoring


def test_an_episode_worsens_under_its_own_id():
    times, values = future(200)
    values[100, PRESSURE] += 1.5
    values[110, V2] += 20
    alerts = watch().feed(times, values)
    assert [(a.revision, a.severity, a.end) for a in alerts] == [
        (1, "warning", None),
        (2, "critical", None),
        (3, "critical", times[111]),
    ]
    assert alerts[-1].channels == ("pressure", "v2")
    assert len({alert.id for alert in alerts}) == 1


def test_an_open_episode_is_resumed_after_a_restart():
    times, values = future(200)
    values[50:100, V1] = 270
    before = cold()
    before.feed(times[:80], values[:80])
    (ended,) = Watch("meter", LAYOUT, SETTINGS, before.active).feed(times[80:], values[80:])
    assert (ended.id, ended.revision, ended.end) == (before.active[0].id, 2, times[100])


def test_no_alert_holds_a_reading():
    times, values = future(100)
    values[50, V1] = 987.654
    alerts = watch().feed(times, values)
    assert {alert.kind for alert in alerts} == {"limit", "anomaly"}
    assert not re.search(r"987\.|988", str([(a.message, a.score, a.threshold) for a in alerts]))


def test_a_storm_of_borderline_alerts_dies_down_and_a_clear_one_still_opens():
    times, values = future(2000)
    values[100:1800:50, PRESSURE] = 6.0
    values[1900, PRESSURE] = 8.0
    found = watch().judge(times, values)
    assert (found.score[100:1800:50] > 2).all()
    starts = [alert.start for alert in episodes(found.alerts)]
    assert (starts[0], starts[-1]) == (times[100], times[1900])
    assert len(starts) <= 4
