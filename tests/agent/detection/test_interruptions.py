import numpy as np
import pytest
from msgspec.structs import replace

from gridagent.detection.layout import History, Layout
from gridagent.detection.task import DetectorTask
from gridagent.detection.watch import Watch
from support.readings import (
    LAYOUT,
    LOAD,
    PRESSURE,
    SETTINGS,
    TRAINED,
    V2,
    future,
    meter,
    model,
    model_for,
    only,
    past,
    watch,
    weights,
)


def test_a_missing_channel_is_masked_and_the_others_are_still_scored():
    times, values = future()
    values[100:600, V2] = np.nan
    values[300, PRESSURE] += 2
    found = watch().judge(times, values)
    assert np.isfinite(found.score).all()
    assert only(found.alerts).channels == ("pressure",)


def test_scattered_holes_raise_no_alert():
    times, values = future(3000)
    values[:, :-1][np.random.default_rng(0).random((3000, 5)) < 0.1] = np.nan
    assert watch().feed(times, values) == []


def test_a_channel_that_the_site_lacks_is_not_judged():
    history = past()
    history.values[:, V2] = np.nan
    lacking = Watch("meter", LAYOUT, SETTINGS)
    lacking.set_model(model_for(history), history)
    times, values = future()
    values[:500, V2] = np.nan
    values[700, LOAD] += 8
    assert only(lacking.feed(times, values)).channels == ("load",)


@pytest.mark.parametrize("jump", [86_400, -86_400])
def test_readings_after_a_gap_or_a_clock_jump_are_not_held_to_the_old_level(jump):
    times, values = future()
    times[500:] += jump
    values[500:, LOAD] += 30
    values[800, LOAD] += 8
    assert only(watch().feed(times, values)).start == times[800]


def test_drift_that_passes_while_it_is_watched_also_passes_during_a_gap():
    times, values = future(3000)
    values[:, PRESSURE] += np.linspace(0, 1.5, len(times))
    assert watch().feed(times, values) == []
    kept = np.r_[:300, 2700:3000]
    assert watch().feed(times[kept], values[kept]) == []
    values[2700:, PRESSURE] += 5
    assert only(watch().feed(times[kept], values[kept])).channels == ("pressure",)


def test_a_channel_that_has_kept_its_range_for_a_day_is_held_to_it_after_a_gap():
    layout, (times, values) = Layout(LAYOUT.signals, 60.0), meter(TRAINED + 300)
    times = 60 * times + 60_000 * (times >= times[TRAINED])
    history = History(times[:TRAINED], values[:TRAINED])
    slow = Watch("meter", layout, SETTINGS)
    slow.set_model(DetectorTask(layout, {"meter": history}, SETTINGS).calibrated(weights()), history)
    values[TRAINED:, PRESSURE] += 0.9
    assert only(slow.feed(times[TRAINED:], values[TRAINED:])).channels == ("pressure",)


def test_a_restart_long_after_training_neither_alerts_nor_forgets_what_ends_a_shift():
    times, values = future(4000)
    values[:, PRESSURE] += np.linspace(0, 2, len(times)).clip(max=1.2)
    values[500:, PRESSURE] += 20  # the new normal, by the time of the restart
    values[3000:3400, V2] += 3
    impatient = replace(SETTINGS, relearn_after=1000.0)
    before = watch(impatient)
    before.feed(times[:3200], values[:3200])
    after = Watch("meter", LAYOUT, impatient, before.active)
    after.set_model(model(impatient), History(times[2744:3200], values[2744:3200]))
    ended = only(after.feed(times[3205:], values[3205:]))
    assert ended.id == only(before.active).id
    assert times[3400] <= ended.end <= times[3430]


def test_a_new_model_carries_an_open_shift_on():
    times, values = future()
    values[300:800, PRESSURE] += 1
    running = watch()
    alerts = running.feed(times[:500], values[:500])
    everything = np.concatenate([past().times, times[:500]]), np.concatenate([past().values, values[:500]])
    history = History(*everything, [(alerts[0].start, None)])
    running.set_model(model_for(history), history)
    alerts += running.feed(times[500:], values[500:])
    assert times[800] <= only(alerts).end <= times[830]
