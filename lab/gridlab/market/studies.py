"""He and Zhang's studies of forecasts: who should train, four scenarios, and six levels of data sharing."""

from dataclasses import dataclass

import numpy as np

from gridagent.core.energy.days import Array
from gridagent.core.models.weights import Weights
from gridagent.core.protocol.roster import SMALLEST_COHORT
from gridagent.market.features import Features, Origins
from gridagent.market.forecaster import Forecaster
from gridagent.market.learner import ForecastLearner, fine_tune
from gridlab.market.options import Inputs
from gridlab.market.scores import rmse
from gridlab.market.sources import Source, day_ahead, forecasts, from_midnight, next_interval
from gridlab.market.training import Trained, alone, averaged

SCENARIOS = {
    "a": "federated, without updates",
    "b": "federated, with updates",
    "c": "single model, without updates",
    "d": "single model, with updates",
}
LEVELS = {
    "D1": "nothing",
    "D2": "all readings up to midnight",
    "D3": "the first half of the training days",
    "D4": "the second half, and on up to midnight",
    "D5": "the day before",
    "D6": "all readings, as they come",
}
_HOMES = 10
_LARGEST_SELECTION = 5


@dataclass(frozen=True)
class Studies:
    """They cover the first test `days` and, where they go by home, the `homes` most like the total.

    `selection` is [members - 1, homes]: the error when that home joins the best of the others, as a share of
    the total's mean size. `scenarios` forecast all homes, and `levels` only `homes`.
    """

    trained: Trained
    days: Origins
    homes: tuple[int, ...]
    selection: Array
    scenarios: dict[str, Source]
    levels: dict[str, Source]

    @property
    def names(self) -> list[str]:
        return [self.trained.community.names[home] for home in self.homes]

    @property
    def span(self) -> range:
        return range(self.days[0], self.days[-1])

    def scenario_forecasts(self) -> dict[str, Array]:
        """The total that each scenario expects for an interval as it begins."""
        return {key: next_interval(source, self.span).sum(axis=0) for key, source in self.scenarios.items()}

    def level_errors(self) -> dict[str, Array]:
        """By home, the RMSE of what the operator expects for an interval as it begins."""
        metered = self.trained.community.net[list(self.homes)][:, self.span]
        return {key: rmse(next_interval(source, self.span), metered) for key, source in self.levels.items()}


def run_studies(trained: Trained, inputs: Inputs) -> Studies | None:
    """None if they are not wanted, or there is no model to study."""
    if not inputs.study_days or trained.weights is None:
        return None
    community, days = trained.community, trained.days[: inputs.study_days + 1]
    # Homes that get prices of their own must leave none of the others, or enough to hide each other.
    homes = trained.members[: _HOMES if len(community.names) >= _HOMES + SMALLEST_COHORT else None]
    total = Features(community.total)
    pooled = ForecastLearner(total.before(days[0]))
    single = _spread(forecasts([total], [Forecaster(pooled.export(alone(pooled, inputs)))]), trained)
    scenarios = {"a": from_midnight(trained.source, community), "b": trained.source}
    scenarios |= {"c": from_midnight(single, community), "d": single}

    models = [alone(ForecastLearner(trained.history(home)), inputs) for home in homes]
    metered = community.total.net[days[0] : days[-1]]
    selection = np.full((min(len(homes), _LARGEST_SELECTION), len(homes)), np.nan)
    for best, column in zip(*np.triu_indices(len(selection), m=len(homes)), strict=True):
        forecaster = Forecaster(pooled.export(averaged([*models[:best], models[column]])))
        selection[best, column] = rmse(day_ahead(forecaster(total, days[:-1])[None], days)[0], metered)
    size = np.abs(metered[np.isfinite(metered)])
    selection /= size.mean() if size.any() else np.nan

    fleet = Forecaster(pooled.export(trained.weights))
    return Studies(
        trained, days, homes, selection, scenarios, _levels(trained, homes, trained.weights, fleet)
    )


def _spread(total: Source, trained: Trained) -> Source:
    """A forecast of the total, as each home's usual day plus an equal part of the rest."""
    features = trained.community.features

    def source(origins: Origins) -> Array:
        usual = np.stack([own.usual_day(origins) for own in features])
        homes: Array = usual + (total(origins) - usual.sum(axis=0)) / len(features)
        return homes

    return source


def _levels(
    trained: Trained, homes: tuple[int, ...], weights: Weights, fleet: Forecaster
) -> dict[str, Source]:
    """What the operator can expect of each home, from the fleet's model and what the home shares."""
    community, day = trained.community, trained.community.grid.per_day
    features = [community.features[home] for home in homes]
    everything = forecasts(features, [trained.forecasters[home] for home in homes])
    before = community.midnights[community.midnights <= trained.days[0]]
    half = before[len(before) // 2]

    def tuned(shared: Features) -> Forecaster:
        return Forecaster(fine_tune(shared, weights))

    def average_home(origins: Origins) -> Array:
        return np.repeat(trained.source(origins).mean(axis=0, keepdims=True), len(homes), axis=0)

    early = [own.before(half) for own in features]
    stale = forecasts(early, [tuned(own) for own in early])(np.array([half]))
    late = [Features(own.metering.since(half)) for own in features]
    recent = forecasts(late, [tuned(own.before(trained.days[0] - half)) for own in late])

    def day_before(origins: Origins) -> Array:
        shared = [[own.metering.before(at).since(max(at - day, 0)) for at in origins] for own in features]
        return np.array([[fleet(Features(one), np.array([len(one)]))[0] for one in own] for own in shared])

    daily: dict[str, Source] = {
        "D1": average_home,
        "D2": everything,
        "D3": lambda origins: np.repeat(stale, len(origins), axis=1),
        "D4": lambda origins: recent(origins - half),
        "D5": day_before,
    }
    return {key: from_midnight(source, community) for key, source in daily.items()} | {"D6": everything}
