import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gridagent.detection.watch import Watch
from support.readings import (
    ENERGY,
    LAYOUT,
    LOAD,
    PRESSURE,
    SETPOINT,
    SETTINGS,
    V1,
    V2,
    episodes,
    future,
    model,
    model_for,
    only,
    past,
    watch,
)


def test_healthy_readings_raise_no_alert():
    found = watch().judge(*future(5000))
    assert found.alerts == []
    assert np.mean(found.score > 1) < 0.01


@pytest.mark.parametrize(("channel", "size"), [(V1, 2), (V2, -2), (LOAD, 8), (PRESSURE, -2), (SETPOINT, 1)])
def test_a_spike_is_blamed_on_its_row_and_channel(channel, size):
    times, values = future(200)
    values[100, channel] += size
    found = watch().judge(times, values)
    assert np.flatnonzero(found.score > 1.2).tolist() == [100]
    alert = only(found.alerts)
    assert (alert.channels, alert.start, alert.end) == ((LAYOUT.names[channel],), times[100], times[101])


def test_a_lasting_shift_too_small_for_a_spike_alerts_until_it_is_over():
    times, values = future()
    values[300:600, PRESSURE] += 0.25
    found = watch().judge(times, values)
    alert = only(found.alerts)
    assert alert.channels == ("pressure",)
    assert times[300] <= alert.start <= times[320]
    assert times[590] <= alert.end <= times[630]
    assert np.mean(found.score[320:600] > 1) > 0.95


@pytest.mark.parametrize(("size", "severity"), [(0.35, "warning"), (5, "critical")])
def test_a_standing_alert_hides_no_fault_on_another_channel(size, severity):
    times, values = future()
    values[300:, PRESSURE] += size
    values[500, LOAD] += 8
    standing, sudden = episodes(watch().feed(times, values))
    assert (standing.channels, standing.severity, standing.end) == (("pressure",), severity, None)
    assert (sudden.channels, sudden.start, sudden.end) == (("load",), times[500], times[501])


def test_spikes_too_mild_to_alert_alone_do_so_when_they_keep_coming():
    times, values = future()
    values[200, PRESSURE] = 5.65
    values[500:600:8, PRESSURE] = 5.65
    found = watch().judge(times, values)
    assert 1 < found.score[200] < 2
    assert only(found.alerts).channels == ("pressure",)
    assert times[500] <= only(found.alerts).start < times[600]


def test_an_offset_well_within_a_channels_wandering_shows_against_its_twin():
    times, values = future()
    values[300:500, V2] += 0.8
    assert past().values[:, V2].std() > 0.8
    found = watch().judge(times, values)
    assert np.mean(found.score[300:500] > 1) > 0.9
    assert set(found.channel[300:500][found.score[300:500] > 1]) == {V2}
    assert np.mean(found.score[520:] > 1) < 0.02


def test_slow_drift_is_tolerated_however_far_it_goes():
    times, values = future(5000)
    values[:, PRESSURE] += np.linspace(0, 2, len(times))
    assert watch().feed(times, values) == []


def test_noise_that_grows_slowly_is_tolerated_and_a_sudden_burst_is_not():
    times, values = future(6000)
    noise = values[:, PRESSURE] - 5
    values[:, PRESSURE] = 5 + noise * np.linspace(1, 3, len(times))
    assert watch().feed(times, values) == []
    values[:, PRESSURE] = 5 + noise * np.where(np.arange(len(times)) < 500, 1, 5)
    assert episodes(watch().feed(times[:700], values[:700]))[0].channels == ("pressure",)


def test_a_stuck_sensor_alerts_and_its_release_is_no_lasting_shift():
    times, values = future()
    values[300:400, V1] = values[300, V1]
    found = watch().judge(times, values)
    alert = only(found.alerts)
    assert alert.channels[0] == "v1"
    assert (found.score[310:400] > 1).all()
    assert alert.end <= times[420]


def test_a_logger_that_often_freezes_does_not_excuse_one_stuck_sensor():
    history = past()
    for start in range(100, 1400, 250):
        history.values[start : start + 40] = history.values[start]
    freezing = Watch("meter", LAYOUT, SETTINGS)
    freezing.set_model(model_for(history), history)
    times, values = future()
    values[200:240], values[600:630, PRESSURE] = values[200], values[600, PRESSURE]
    found = freezing.judge(times, values)
    assert (found.score[220:240] < 1).all()
    assert (found.score[610:630] > 1).all()
    assert episodes(found.alerts)[-1].message == "pressure is stuck"


def test_a_channel_may_rest_at_the_end_of_its_range_and_nowhere_else():
    history = past()
    history.values[:, PRESSURE] = np.minimum(history.values[:, PRESSURE], 5.0)
    saturating = Watch("meter", LAYOUT, SETTINGS)
    saturating.set_model(model_for(history), history)
    times, values = future()
    values[:, PRESSURE] = np.minimum(values[:, PRESSURE], 5.0)
    values[100:500, PRESSURE], values[700:800, PRESSURE] = 5.0, 4.97
    alert = only(saturating.feed(times, values))
    assert alert.message == "pressure is stuck"
    assert times[700] < alert.start < times[720]


def test_an_idle_channel_that_comes_alive_alerts_once_and_masks_no_other():
    times, values = future()
    values[200:, SETPOINT] = np.random.default_rng(0).uniform(100, 900, 800)
    values[600, LOAD] += 8
    found = watch().judge(times, values)
    assert (found.alerts[0].channels, found.alerts[0].severity) == (("setpoint",), "warning")
    assert [alert.channels[-1] for alert in episodes(found.alerts)][-1] == "load"
    assert sum(alert.channels[0] == "setpoint" for alert in episodes(found.alerts)) == 1
    assert found.channel[600] == LOAD


def test_a_counter_is_judged_by_its_rate_and_may_be_reset():
    times, values = future()
    values[200:, ENERGY] -= values[200, ENERGY]
    assert watch().feed(times, values) == []
    values[500:, ENERGY] += 40
    assert only(watch().feed(times, values)).channels == ("energy",)


def test_a_wild_value_gives_a_finite_score_and_is_soon_forgotten():
    times, values = future(300)
    values[100, LOAD] = 3e38
    found = watch().judge(times, values)
    assert np.isfinite(found.score).all()
    assert only(found.alerts).severity == "critical"
    assert only(found.alerts).end <= times[120]


def test_a_lasting_change_becomes_the_new_normal_and_may_be_undone():
    impatient = replace(SETTINGS, relearn_after=400.0)
    times, values = future(3000)
    values[200:2000, PRESSURE] += 5
    found = watch(impatient).judge(times, values)
    assert times[550] < episodes(found.alerts)[0].end < times[700]
    assert np.mean(found.score[700:2000] > 1) < 0.01
    assert np.mean(found.score[2050:] > 1) < 0.01


@pytest.mark.parametrize(("channel", "size"), [(LOAD, 20), (V2, 0.8), (V2, 1.2)])
def test_the_way_back_from_a_new_normal_is_no_new_shift_whenever_it_comes(channel, size):
    for phase in range(16):
        times, values = future(1200)
        values[200 + phase : 1000 + 2 * phase, channel] += size
        found = watch(replace(SETTINGS, relearn_after=200.0)).judge(times, values)
        assert np.mean(found.score[220:260] > 1) > 0.9
        assert np.mean(found.score[1070:] > 1) < 0.1


def test_a_shifted_channel_that_sticks_now_and_then_stays_flagged():
    times, values = future()
    values[300:700, PRESSURE] += 1
    values[400:410, PRESSURE] = values[400, PRESSURE]
    assert (watch().judge(times, values).score[320:700] > 1).all()


def test_a_score_that_is_not_a_number_is_a_visible_fault(monkeypatch):
    monkeypatch.setitem(vars(model()), "network", lambda context: np.full((len(context), 16, 6), np.nan, "f"))
    assert only(watch().feed(*future(50))).kind == "fault"


def test_the_window_score_finds_a_gross_fault():
    times, values = future(400)
    values[200:210, PRESSURE] += 3
    alert = only(watch(replace(SETTINGS, score="window", rule="msd")).feed(times, values))
    assert (alert.start, alert.channels) == (times[200], ("pressure",))


def test_the_margin_scales_the_threshold():
    times, values = future(200)
    values[100, PRESSURE] += 2
    assert watch(replace(SETTINGS, margin=10.0)).feed(times, values) == []


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 299), min_size=1, max_size=60))
def test_scores_are_causal_and_do_not_depend_on_block_size(seed, cuts):
    random = np.random.default_rng(seed)
    times, values = future(300)
    times += np.cumsum(random.choice([0, 3, 50], 300, p=[0.98, 0.01, 0.01]))
    for size in (np.nan, 3.0, np.nan, -2.0):
        start = random.integers(300)
        values[start : start + random.integers(1, 60), random.integers(6)] += size
    values[150:170, V1] = values[150, V1]
    whole, running = watch().judge(times, values), watch()
    cuts = sorted({*cuts, *range(140, 200)})
    parts = [running.judge(*part) for part in zip(np.split(times, cuts), np.split(values, cuts), strict=True)]
    np.testing.assert_allclose(np.concatenate([part.score for part in parts]), whole.score, 2e-3, 2e-3)
    revisions = [(a.id, a.revision, a.end, a.channels) for part in parts for a in part.alerts]
    assert sorted(revisions, key=str) == sorted(
        ((a.id, a.revision, a.end, a.channels) for a in whole.alerts), key=str
    )
