from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gridagent.core.models.forecast import architecture
from gridagent.market.features import HISTORY_DAYS, Features
from gridagent.market.forecaster import Forecaster
from gridagent.market.learner import fine_tune, fleet_learner
from gridagent.market.metering import Metering
from gridagent.market.replies import correlation
from support.market import community


def shown(metering, origin):
    features, origins = Features(metering), np.array([origin])
    covered = features.covered(origins)
    parts = (
        features.inputs(origins),
        features.usual_day(origins),
        features.pv[covered],
        features.spread[origins],
    )
    return np.concatenate([part.ravel() for part in parts])


@pytest.mark.parametrize("interval", [900, 1800, 3600])
@pytest.mark.parametrize("days", [0.3, 1, 1.6, 20.4])
def test_a_forecast_sees_nothing_from_its_origin_on(interval, days):
    metering = community(1, 23, interval).grid
    metering.net[::17] = np.nan
    origin = round(days * metering.per_day)
    assert_allclose(shown(metering, origin), shown(metering.before(origin), origin), atol=1e-5)


def test_training_on_the_first_days_learns_nothing_from_the_later_ones():
    metering = community(1, 20, 1800).grid
    shared, apart = Features(metering).before(700), Features(metering.before(700))
    weights = architecture(2).initial(0)
    assert_allclose(*(fleet_learner(one).gradient(weights) for one in (shared, apart)), atol=1e-6)


def test_the_history_that_a_daemon_loads_gives_the_forecast_of_a_study():
    metering, kept = community(1, 50).grid, HISTORY_DAYS * 24
    assert_allclose(
        shown(metering.since(len(metering) - kept), kept), shown(metering, len(metering)), atol=1e-4
    )


@pytest.mark.parametrize("peak", [0, 5])
def test_pv_is_estimated_from_the_net_load_alone(peak):
    rng, hour = np.random.default_rng(0), np.arange(30 * 24) % 24
    pv = peak * np.maximum(np.sin((hour - 6) / 12 * np.pi), 0) * rng.uniform(0.6, 1, 30).repeat(24)
    features = Features(Metering(0, 3600, "UTC", rng.uniform(0.3, 1.2, len(pv)) - pv))
    assert_allclose(features.pv[-24:], pv.reshape(30, 24).mean(axis=0), atol=0.1 + 0.1 * peak)


def test_metered_pv_is_used_as_it_is():
    metering = replace(community(1, 5).grid, pv=np.full(120, 1.5))
    assert_allclose(Features(metering).pv[-24:], 1.5)


def test_a_trained_network_beats_the_usual_day_on_days_it_never_saw():
    metering = community(1, 70, seed=2).grid
    past, features = Features(metering.before(50 * 24)), Features(metering)
    learner = fleet_learner(past)
    onnx = fine_tune(past, learner.train(learner.architecture.initial(0), 6, 0))
    origins = np.arange(50 * 24, 70 * 24)
    trained, usual = (
        Forecaster(one)(features, origins)[:, 0] - metering.net[origins] for one in (onnx, None)
    )
    assert np.square(trained).mean() < 0.95 * np.square(usual).mean()


def test_a_model_that_does_worse_than_the_usual_day_is_not_used():
    weights = np.ones(architecture(1).size, np.float32)
    assert fine_tune(Features(community(1, 14).grid), weights) is None


@pytest.mark.parametrize("value", [0.0, 3.0])
def test_a_constant_meter_is_forecast_to_stay(value):
    features = Features(Metering(0, 3600, "UTC", np.full(24 * 14, value)))
    forecaster = Forecaster(fine_tune(features, architecture(1).initial(0)))
    assert_allclose(forecaster(features, np.array([24 * 14])), value, atol=0.02)


def test_a_site_with_one_day_does_not_train():
    assert fleet_learner(Features(community(1, 2).grid.before(24))) is None


def test_correlation_needs_a_day_that_both_know():
    own = np.random.default_rng(0).normal(size=48)
    assert correlation(np.where(np.arange(48) < 10, np.nan, own), 3 * own + 1) == pytest.approx(1)
    assert np.isnan(correlation(own[:10], own[:10]))
    assert np.isnan(correlation(np.ones(48), own))
